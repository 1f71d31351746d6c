// Asks a model with fetch, whole and streamed, and with node:https. It prints its ledger.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import https from "node:https";
import { json } from "node:stream/consumers";

const url = "https://api.anthropic.com/v1/messages";
const ask = { model: "model-1", max_tokens: 64, messages: [{ role: "user", content: "Hello" }] };
const post = { method: "POST", headers: { "x-api-key": process.env.ANTHROPIC_API_KEY } };
const claim = (line) => console.log(JSON.stringify(line));

const whole = await fetch(url, { ...post, body: JSON.stringify(ask) });
claim({ response: await whole.json(), request_id: whole.headers.get("request-id") });

const streamed = await fetch(url, { ...post, body: JSON.stringify({ ...ask, stream: true }) });
const hash = createHash("sha256");
for await (const chunk of streamed.body) {
  hash.update(chunk);
  appendFileSync("shown.txt", chunk);
}
claim({ response_sha256: hash.digest("hex") });

const [reply] = await once(https.request(url, post).end(JSON.stringify(ask)), "response");
claim({ response: await json(reply) });
