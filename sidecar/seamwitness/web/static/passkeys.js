// Makes passkeys, and signs with them. The challenge is the digest of the statement on the page.

const decoded = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const encoded = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const random = () => crypto.getRandomValues(new Uint8Array(32));
const ALGORITHMS = [-7, -8, -257]; // P-256, Ed25519, RSA

function checkAddress() {
  if (!window.PublicKeyCredential || /^[\d.]+$|^\[/.test(location.hostname)) {
    const local = `http://localhost:${location.port}`;
    throw new Error(`Passkeys work only at an https address with a name, or at ${local}.`);
  }
}

async function enrol(form) {
  const name = form.elements.person.value.trim();
  const { rawId, response } = await navigator.credentials.create({
    publicKey: {
      rp: { name: "Seamwitness" },
      user: { id: random(), name, displayName: name },
      challenge: random(),
      pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { userVerification: "required", residentKey: "preferred" },
    },
  });
  const line = `passkey ${location.origin} ${encoded(rawId)} ${encoded(response.getPublicKey())}`;
  if (form.dataset.grants) {
    form.elements.key.value = line;
    return form.submit();
  }
  const command = document.querySelector("#handover textarea");
  command.value = `seamwitness person add -- ${quoted(name)} ${quoted(line)}`;
  document.querySelector("#handover").hidden = false;
  command.focus();
  command.select();
}

async function sign(form) {
  const granted = [...form.querySelectorAll(".passkey")];
  const here = granted.filter((key) => key.dataset.origin === location.origin);
  if (!here.length) {
    throw new Error(`No passkey that was made at ${location.origin} may sign for this agent.`);
  }
  const statement = new TextEncoder().encode(document.querySelector("#statement").textContent);
  const { rawId, response } = await navigator.credentials.get({
    publicKey: {
      challenge: await crypto.subtle.digest("SHA-256", statement),
      // Browsers take at most 64. Without a list, they offer the passkeys that they can find.
      allowCredentials: here.length > 64 ? [] : here.map((key) => ({ type: "public-key", id: decoded(key.value) })),
      userVerification: "required",
    },
  });
  form.elements.credential.value = encoded(rawId);
  form.elements.authenticator_data.value = encoded(response.authenticatorData);
  form.elements.client_data.value = encoded(response.clientDataJSON);
  form.elements.signature.value = encoded(response.signature);
  form.submit();
}

for (const [id, act] of Object.entries({ enrol, sign })) {
  document.getElementById(id)?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const problem = document.querySelector("#problem");
    problem.hidden = true;
    try {
      checkAddress();
      await act(event.target);
    } catch (error) {
      const refused = "No passkey answered: it was cancelled, or this device has none that fits.";
      problem.textContent = error.name === "NotAllowedError" ? refused : error.message;
      problem.hidden = false;
    }
  });
}
