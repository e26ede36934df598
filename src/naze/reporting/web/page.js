// What every report needs: its state in the address, links, enlargement and print.
"use strict";
document.documentElement.classList.add("has-scripts");

const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKC").toLowerCase().trim();
const fill = (text, fields) => text.replace(/\{(\w+)\}/g, (_, name) => fields[name]);

/** Strings among the children become text nodes, so a user's text is never read as markup. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") made.addEventListener("click", value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

/** What the reader has chosen. It lives after "#rows?" in the address, so Back and links restore it. */
const state = {
  values: new URLSearchParams(),
  draw() {},

  get(name) {
    return this.values.get(name) ?? "";
  },

  /** An empty value is removed. A passing change, such as a keystroke, makes no entry in the history. */
  set(changes, isPassing = false) {
    for (const [name, value] of Object.entries(changes)) {
      this.values.delete(name);
      for (const each of [value].flat()) if (each !== "") this.values.append(name, each);
    }
    try {
      history[isPassing ? "replaceState" : "pushState"](null, "", `#rows?${this.values}`);
    } catch {
      // A sandboxed preview has no history, and the page works without.
    }
    this.draw();
  },

  read() {
    this.values = new URLSearchParams(location.hash.startsWith("#rows?") ? location.hash.slice("#rows?".length) : "");
    this.draw();
  },

  /** Ties the controls of these names to the state, and draws it for the first time. */
  start(names, draw) {
    this.draw = () => {
      for (const name of names) if (byId(name).value !== this.get(name)) byId(name).value = this.get(name);
      draw();
    };
    for (const name of names) {
      byId(name).addEventListener("input", (event) => {
        const isTyping = name === "search" && this.get(name) !== "";
        this.set({ [name]: event.target.value, shown: "" }, isTyping);
      });
    }
    addEventListener("popstate", () => this.read());
    addEventListener("pageshow", () => this.read());
    this.read();
    if (location.hash.startsWith("#rows?")) byId("rows").scrollIntoView();
  },
};

// A link within the page leaves the state as it is, unless it names one.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const [id, selection] = link.getAttribute("href").slice(1).split("?");
    if (selection) state.values = new URLSearchParams(selection);
    state.set({});
    byId(id).focus({ preventScroll: true });
    byId(id).scrollIntoView();
  });
}

for (const button of document.querySelectorAll(".zoom")) {
  button.addEventListener("click", () => {
    byId("enlarged").lastElementChild.replaceChildren(button.firstElementChild.cloneNode());
    byId("enlarged").showModal();
  });
}

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));

