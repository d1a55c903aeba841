"""The native back end: a kernel's jaxpr becomes a graph of scalars, and that becomes vector code through LLVM."""
