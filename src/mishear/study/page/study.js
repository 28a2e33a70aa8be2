// The server holds all progress. The browser keeps the token, typed text, and an answer until the
// server has it, so a reload loses nothing.
const RETRY_MS = 1500;
const TIMEOUT_MS = 60000;
const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
const lasting = openStorage();
const storage = lasting ?? {}; // Without it, the session lasts as long as the page.
let study;
let token;
let players = [];

// Strings become text nodes, so no text is ever read as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Sends until the server answers. That is safe, since a repeated answer counts once.
async function call(path, method = "GET", content = undefined) {
  for (;;) {
    try {
      const response = await fetch(`api/${path}`, {
        method,
        headers: {
          "Content-Type": "application/json",
          ...(study && { "X-Edition": study.edition }),
          ...(token && { Authorization: `Bearer ${token}` }),
        },
        body: JSON.stringify(content),
        signal: AbortSignal.timeout?.(TIMEOUT_MS),
      });
      // Another study, or another consent, has taken over the link. This page must do no more.
      if (response.status === 412) return new Promise(() => location.reload());
      if (response.status < 500) {
        const isAudio = response.headers.get("Content-Type") === "audio/wav";
        const body = await (isAudio ? response.blob() : response.json());
        trouble.textContent = "";
        return { ok: response.ok, status: response.status, headers: response.headers, body };
      }
    } catch {
      // The connection dropped.
    }
    trouble.textContent ||= "No connection. Nothing is lost: trying again…";
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function openStorage() {
  try {
    localStorage.setItem("probe", "1"); // Some browsers refuse only the writing.
    localStorage.removeItem("probe");
    return localStorage;
  } catch {
    return null;
  }
}

function show(state, heading, ...content) {
  const progress = document.getElementById("progress");
  const footer = document.querySelector("footer");
  progress.hidden = !state;
  footer.hidden = !state?.form;
  footer.lastChild.textContent = state?.code ?? "";
  if (state) {
    const { position, total } = state;
    progress.firstChild.textContent = position < total ? `Question ${position + 1} of ${total}` : "Finished";
    Object.assign(progress.lastChild, { max: total, value: position });
    document.title = `${progress.firstChild.textContent} – ${study.title}`;
  }
  const title = make("h1", { tabIndex: -1 }, heading);
  main.replaceChildren(title, ...content);
  title.focus({ preventScroll: true }); // A screen reader starts again from the new question.
  scrollTo(0, 0);
}

// A form whose button says what is `missing`, or calls `send` once. `send` returns any refusal.
// Nothing can be changed meanwhile, so what the screen shows is what is saved.
function makeForm(label, content, missing, send) {
  const hint = make("p", { className: "hint", role: "status" });
  const button = make("button", { className: "next" }, label);
  const form = make("form", { noValidate: true, autocomplete: "off" }, ...content, hint, button);
  let sending = false;
  const update = () => {
    const text = sending ? "Saving…" : missing(form);
    if (hint.textContent !== text) hint.textContent = text;
    button.setAttribute("aria-disabled", Boolean(text));
    for (const input of form.querySelectorAll("input, textarea")) input.disabled = sending;
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (sending || missing(form)) return;
    const sent = send(form); // It reads the inputs, which must not be disabled yet.
    sending = true;
    update();
    const refusal = await sent;
    sending = false;
    update();
    if (refusal) hint.textContent = refusal;
  });
  update();
  return form;
}

function choice(type, name, value) {
  return make("label", { className: "choice" }, make("input", { type, name, value }), make("span", {}, value));
}

function randomToken() {
  return Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function showConsent() {
  const agreement = choice("checkbox", "consent", "I have read this and agree to take part.");
  const form = makeForm("Start", [agreement],
    () => (agreement.control.checked ? "" : "Tick the box to start."),
    async () => {
      // The token is kept before it is sent: another tab, or another try, joins the same session.
      token = storage[study.id] ??= randomToken();
      const reply = await call("sessions", "POST", { consent: true, token });
      if (!reply.ok) return reply.body.detail;
      await resume();
    });
  const pause = lasting ? "You can take a break and come back in this browser."
    : "This browser does not let the study keep your place, so do not close or reload this page.";
  const length = `There are ${study.total} questions. ${pause}`;
  show(null, study.title, make("p", { className: "prose" }, study.consent), make("p", {}, length), form);
}

// No seeking, times or waveform: a recording is heard whole, and shows nothing of its version.
class Player {
  heard = false;
  audio = new Audio();

  constructor(name, path, onHeard) {
    this.name = name;
    this.button = make("button", { type: "button", className: "player", onclick: () => this.toggle() });
    this.audio.addEventListener("ended", () => {
      this.heard = true;
      onHeard();
    });
    for (const event of ["play", "pause", "ended", "timeupdate"]) {
      this.audio.addEventListener(event, () => this.draw());
    }
    this.draw();
    this.loaded = this.load(path);
  }

  async load(path) {
    const reply = await call(path);
    if (!reply.ok) return players.includes(this) && resume(); // Another tab has moved on.
    this.receipt = reply.headers.get("X-Receipt");
    this.audio.src = URL.createObjectURL(reply.body);
    this.draw();
  }

  async toggle() {
    if (!this.receipt) await this.loaded;
    const wasPlaying = !this.audio.paused;
    for (const player of players) player.audio.pause();
    if (wasPlaying || !players.includes(this)) return;
    this.audio.currentTime = 0;
    this.audio.play().catch((error) => {
      if (error.name !== "AbortError") trouble.textContent = "The recording did not play. Please press it again.";
    });
  }

  draw() {
    const { paused, currentTime, duration } = this.audio;
    this.button.style.setProperty("--played", paused ? 0 : `${(100 * currentTime) / duration}%`);
    const action = `${paused ? "Play" : "Stop"} ${this.name}`.trim();
    const status = !this.receipt ? "loading…" : this.heard ? "✓ heard" : "not heard yet";
    if (this.button.textContent === `${action} ${status}`) return;
    this.button.className = `player${paused ? "" : " playing"}${this.heard ? " heard" : ""}`;
    this.label ??= this.button.appendChild(make("span", {}, "", " ", make("small", {})));
    this.label.firstChild.data = action;
    this.label.lastChild.textContent = status;
  }

  discard() {
    this.audio.pause();
    URL.revokeObjectURL(this.audio.src);
  }
}

function makeField({ name, label, choices }, maxLength) {
  if (!choices.length) {
    const text = make("textarea", { name, maxLength, rows: 3, spellcheck: false, autocapitalize: "none" });
    return make("label", { className: "text" }, label, text);
  }
  return make("fieldset", { disabled: players.length > 0 }, make("legend", {}, label),
    make("div", { className: "choices" }, ...choices.map((value) => choice("radio", name, value))));
}

function showQuestion(state) {
  const { kind, prompt, fields, players: names, max_characters: maxLength } = state.form;
  const allHeard = () => players.every((player) => player.heard);
  players = names.map((name, index) =>
    new Player(names.length > 1 ? name : "", `audio/${state.position}/${index}`, () => {
      for (const input of inputs) input.disabled = !allHeard();
      form.dispatchEvent(new Event("input"));
    }));
  const inputs = fields.map((field) => makeField(field, maxLength));
  const content = [make("div", { className: "players" }, ...players.map((player) => player.button)),
    make("div", { className: kind }, ...inputs)];
  const read = (form) => Object.fromEntries(fields.map(({ name }) => [name, new FormData(form).get(name) ?? ""]));

  function missing(form) {
    if (!allHeard()) return `Play ${names.length > 1 ? "each" : "the"} recording to its end, as often as you like.`;
    const answer = read(form);
    const open = fields.find(({ name, required }) => required && !answer[name].trim());
    if (open) return fields.length > 1 ? `Still to answer: ${open.label}` : "Choose an answer.";
    const tied = kind === "ranking" && new Set(Object.values(answer)).size < fields.length;
    return tied ? "Two recordings have the same rank. Give each its own." : "";
  }

  const form = makeForm("Next", content, missing, (form) =>
    save(state.position, { answer: read(form), receipts: players.map((player) => player.receipt) }));
  keepTyped(form, state);
  show(state, prompt, form);
}

function typedKey(code, position) {
  return `${study.id}/${code}/${position}`;
}

function keepTyped(form, { code, position }) {
  const key = typedKey(code, position);
  const typed = JSON.parse(storage[key] ?? "[]");
  const boxes = [...form.querySelectorAll("textarea")];
  boxes.forEach((box, index) => {
    box.value = typed[index] ?? "";
    box.addEventListener("input", () => { storage[key] = JSON.stringify(boxes.map(({ value }) => value)); });
  });
}

function unsentKey(position) {
  return `${study.id}/${position}`;
}

// Moves on once the server has the answer, or returns its refusal.
async function save(position, submission) {
  storage[unsentKey(position)] = JSON.stringify(submission);
  const reply = await call(`answers/${position}`, "PUT", submission);
  delete storage[unsentKey(position)];
  if (reply.status === 413 || reply.status === 422) return reply.body.detail;
  await (reply.ok ? showState(reply.body) : resume());
  if (reply.headers.has("X-Answered-Before")) {
    const text = "You had answered the last question in another tab, and that answer stands.";
    main.prepend(make("p", { className: "notice", role: "alert" }, text));
  }
}

function showState(state) {
  for (const player of players.splice(0)) player.discard();
  delete storage[unsentKey(state.position - 1)]; // Left if the page was closed before the reply.
  delete storage[typedKey(state.code, state.position - 1)];
  if (state.form) return showQuestion(state);
  show(state, "Thank you", make("p", { className: "prose" }, state.thanks),
    make("p", {}, "Your code, to give to the researcher if asked, or to have your answers erased: ", make("code", {}, state.code)));
}

async function resume() {
  const reply = token && await call("question");
  if (!reply?.ok) return showConsent();
  const unsent = storage[unsentKey(reply.body.position)];
  if (!unsent || await save(reply.body.position, JSON.parse(unsent))) showState(reply.body);
}

study = (await call("study")).body;
token = storage[study.id];
document.title = study.title;
document.getElementById("pilot").hidden = !study.pilot;
await resume();
