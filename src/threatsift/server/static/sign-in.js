// Signing in, by the form or by a link that ends in #token=...
const form = document.getElementById("sign-in");

async function signIn(token) {
  const answer = await fetch("/sign-in", { method: "POST", body: token }).catch(() => null);
  if (answer?.ok) return location.reload();
  form.querySelector(".error").textContent = answer ? (await answer.json()).detail : "The server does not answer.";
}

function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname + location.search);
  signIn(token);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(form.token.value);
});
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();
