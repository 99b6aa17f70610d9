// Preloaded into server-everything, which would otherwise listen on every interface.

import { Server } from "node:net";

const listen = Server.prototype.listen as (port: number, host: string, done: unknown) => Server;

Server.prototype.listen = function (this: Server, port: unknown, done: unknown): Server {
  return listen.call(this, Number(port), "127.0.0.1", done);
} as typeof Server.prototype.listen;
