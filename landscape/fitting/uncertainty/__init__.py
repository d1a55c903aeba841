"""How sure a fit is: its covariance, its intervals, and its phases where they mean something."""
