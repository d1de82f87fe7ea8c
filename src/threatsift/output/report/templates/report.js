const search = document.getElementById("search");
const detector = document.getElementById("detector");
const alertsOnly = document.getElementById("alerts");
// URLs are shown defanged, and people paste them as they are.
const plain = (text) => text.toLowerCase().replaceAll("[.]", ".").replaceAll("hxxp", "http");
// A finding is also found by its host's name, but not by the commands beside it.
const prose = (card) => [card.closest(".case")?.querySelector("h2"), ...card.querySelectorAll(":scope > :not(dl)")];
const findings = [...document.querySelectorAll("article")].map((card) => [
  card,
  plain(prose(card).map((part) => part?.textContent).join(" ")),
]);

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
  for (const row of document.querySelectorAll("#old tr:has(td)")) {
    row.hidden = !words.every((word) => plain(row.textContent).includes(word));
  }
  document.getElementById("shown").textContent = `${findings.filter(([card]) => !card.hidden).length} shown`;
}

for (const control of [search, detector, alertsOnly]) control.addEventListener("input", narrow);
// A link must not lead to a case that the filters hide.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && document.querySelector(link.hash).hidden) {
    search.value = detector.value = "";
    narrow();
  }
});
narrow();
