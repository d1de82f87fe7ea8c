const search = document.getElementById("search");
const detector = document.getElementById("detector");
const alertsOnly = document.getElementById("alerts");
// URLs are shown defanged, and people paste them as they are.
const plain = (text) => text.toLowerCase().replaceAll("[.]", ".").replaceAll("hxxp", "http");
const findings = [...document.querySelectorAll("article")].map((card) => [card, plain(card.textContent)]);

function narrow() {
  const words = plain(search.value).split(/\s+/);
  for (const [card, text] of findings) {
    card.hidden =
      (detector.value && card.dataset.detector !== detector.value) ||
      (alertsOnly.checked && !card.classList.contains("alert")) ||
      !words.every((word) => text.includes(word));
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("article:not([hidden])");
  }
  document.getElementById("shown").textContent = `${findings.filter(([card]) => !card.hidden).length} shown`;
}

for (const control of [search, detector, alertsOnly]) control.addEventListener("input", narrow);
narrow();
