// An OpenID provider on loopback, with one client. It takes any name and password, and prints its address.
// Usage: node provider.mjs FOLDER_WITH_THE_PACKAGE PORT REDIRECT_URI

import { createRequire } from "node:module";

const [folder, port, redirect] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));

const GROUPS = { ann: ["finance"], bob: ["finance"], vic: ["audit"] };
const issuer = `http://127.0.0.1:${port}`;
const provider = new Provider(issuer, {
  clients: [{ client_id: "stepkeep", client_secret: "a secret: 100%", redirect_uris: [redirect] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: GROUPS[sub] ?? [] }) }),
});
// Its pages would load a font from the internet, and an icon that it lacks.
provider.use(async (context, next) => {
  await next();
  if (context.path === "/favicon.ico") context.status = 204;
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.listen(Number(port), "127.0.0.1", () => console.log(issuer));
