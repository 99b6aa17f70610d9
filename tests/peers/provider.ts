// oidc-provider on loopback, set up as a company's provider is: one confidential client, and no registration.
// It prints its issuer. Its own development pages sign in any of the users, with any password.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";

const plan: { clientId: string; clientSecret: string; redirectUris: string[]; users: Record<string, string[]> } =
  JSON.parse(process.argv[2]);

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: plan.clientId,
      client_secret: plan.clientSecret,
      redirect_uris: plan.redirectUris,
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { openid: ["sub"], profile: ["preferred_username"], groups: ["groups"] },
  rotateRefreshToken: true,
  findAccount: (_, name) =>
    Object.hasOwn(plan.users, name)
      ? { accountId: name, claims: () => ({ sub: name, preferred_username: name, groups: plan.users[name] }) }
      : undefined,
});

// The development pages would have a browser fetch a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replaceAll(/@import url\(.*?\);/g, "");
});

server.on("request", provider.callback());
process.stdout.write(`issuer ${issuer}\n`);
