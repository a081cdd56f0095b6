// Loaded into each Node process of a project's own server. It keeps every port on loopback, and tells keel of it.
const net = require('node:net')
const { writeSync } = require('node:fs')
const { listen } = net.Server.prototype

net.Server.prototype.listen = function (...args) {
  const [first] = args, host = '127.0.0.1'
  if (first && typeof first === 'object') {
    if ('port' in first) args[0] = { ...first, host, ipv6Only: false }
  } else if (typeof first !== 'string' || /^\d+$/.test(first)) {
    args = [typeof first === 'function' ? 0 : first ?? 0, host, ...args.filter(arg => typeof arg === 'function')]
  }
  this.once('listening', () => {
    const port = this.address()?.port
    if (port) writeSync(2, `\n@keel ${port}\n`)
  })
  return listen.apply(this, args)
}
