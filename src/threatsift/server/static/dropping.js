// Having a dropped file or a pasted text judged, on whichever page it is dropped.
const TAR_BLOCK = 512;
let upload = null;

// Several files are sent as one tar archive, so that the logs of one sensor are judged together.
function packFiles(files) {
  const encoder = new TextEncoder();
  const parts = files.flatMap((file) => {
    const header = new Uint8Array(TAR_BLOCK);
    const write = (at, text, room = text.length) => encoder.encodeInto(text, header.subarray(at, at + room));
    write(0, file.name.slice(-99), 99);
    write(100, "0000600");
    write(124, file.size.toString(8).padStart(11, "0"));
    write(148, "        0");
    write(257, "ustar\u000000");
    const checksum = header.reduce((sum, byte) => sum + byte);
    write(148, `${checksum.toString(8).padStart(6, "0")}\0`);
    return [header, file, new Uint8Array(-file.size & (TAR_BLOCK - 1))];
  });
  return new Blob([...parts, new Uint8Array(2 * TAR_BLOCK)]);
}

// On the page for scans the result goes below the form. On any other it takes the place of the content.
function makeResultArea() {
  document.getElementById("result")?.remove();
  const main = document.getElementById("main");
  const area = Object.assign(document.createElement("div"), { id: "result", tabIndex: -1 });
  if (document.getElementById("drop")) main.append(area);
  else main.replaceChildren(area);
  return area;
}

function judge(body, name) {
  upload?.abort();
  const request = (upload = new XMLHttpRequest());
  const area = makeResultArea();
  const words = Object.assign(document.createElement("p"), { role: "status" });
  const bar = document.createElement("progress");
  area.append(words, bar);

  function showProgress(step, share) {
    words.textContent = `${step} ${name}…`;
    if (share) bar.value = share;
    else bar.removeAttribute("value");
  }
  function fail(why) {
    bar.remove();
    Object.assign(words, { className: "notice", textContent: `${name} was not judged: ${why}.` });
  }
  const readLastLine = () => JSON.parse(request.responseText.split("\n").at(-2) ?? "{}");

  if (body.size > Number(document.getElementById("drop")?.dataset.mostBytes)) return fail("it is too large");
  request.upload.onprogress = (event) => showProgress("Sending", event.loaded / event.total);
  request.onprogress = () => {
    const { progress } = readLastLine();
    showProgress(progress === null ? "Waiting to judge" : "Judging", progress);
  };
  request.onerror = () => fail("the server broke off, as it does if a file is too large");
  request.onload = () => {
    if (request.status === 401) return fail("you are signed out");
    if (request.status !== 200) return fail(request.responseText.match(/"detail":"(.*)"/)?.[1] ?? request.statusText);
    const { html } = readLastLine();
    if (!html) return fail("the server broke off");
    area.innerHTML = html; // the server has escaped all that came from the file
    area.focus();
  };
  const remember = document.getElementById("remember")?.checked ?? false;
  request.open("POST", `/scan?${new URLSearchParams({ name, remember })}`);
  showProgress("Sending");
  request.send(body);
}

function judgeFiles(files) {
  if (files.length) judge(...(files.length > 1 ? [packFiles(files), `${files.length} files`] : [files[0], files[0].name]));
}

// Left to itself, the browser would open a dropped page or link, which may be an attacker's.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  const files = [...event.dataTransfer.files];
  if (!files.length && event.target.matches?.("textarea")) return;
  event.preventDefault();
  const text = event.dataTransfer.getData("text/uri-list") || event.dataTransfer.getData("text/plain");
  if (files.length) judgeFiles(files);
  else if (text && !text.startsWith(location.origin)) judge(new Blob([text]), "the dropped text");
});

document.getElementById("choose")?.addEventListener("click", () => document.getElementById("files").click());
document.getElementById("files")?.addEventListener("change", (event) => {
  judgeFiles([...event.target.files]);
  event.target.value = "";
});
document.getElementById("pasted")?.addEventListener("submit", (event) => {
  event.preventDefault();
  judge(new Blob([event.target.text.value]), "the pasted text");
});
