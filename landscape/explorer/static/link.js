// The connection to the server. Replies to any but the newest request of a kind are dropped.

const ARRAYS = { float64: Float64Array, int32: Int32Array, uint8: Uint8Array };

function unpacked(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const message = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let offset = 4 + length;
  for (const [name, type, size] of message.arrays) {
    offset = 8 * Math.ceil(offset / 8);
    message[name] = new ARRAYS[type](buffer, offset, size);
    offset += message[name].byteLength;
  }
  return message;
}

export function connect(handlers) {
  const socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  const newest = {};
  let count = 0;
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => {
    const message = unpacked(data);
    if (!message.to || message.id === newest[message.to]) handlers[message.type](message);
  };
  socket.onclose = handlers.closed;
  return {
    isOpen: () => socket.readyState === WebSocket.OPEN,
    ask(type, request) {
      socket.send(JSON.stringify({ ...request, type, id: (newest[type] = ++count) }));
    },
    forget: (type) => delete newest[type],
  };
}
