// Part of a page that SuperSim exported.
// The science is all in WORLD's graphs. This feeds them state, noise and the player's input,
// and shows what they return. supersim/learned/export/_graph.py lists their inputs and outputs.
"use strict";

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, bool: Uint8Array };
const NO_CONTROL = WORLD.input === "steer" ? [-1, 0, 0] : [0, 0, 0];
const KEY_SIGNS = { ArrowLeft: "←", ArrowUp: "↑", ArrowRight: "→", ArrowDown: "↓" };
const byId = (id) => document.getElementById(id);
const canvas = byId("screen");
const pixels = document.createElement("canvas");

let stepper, drawer, start, state;
let isPlaying = false, mustReset = true, frames = 0;
let phase = 1; // how much of the last step has been shown
let pending = null; // a tap or a press that no step has seen yet
let held = []; // the actions whose buttons or keys are down, the latest last

async function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = letters.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

async function load() {
  const loader = new Blob([await unpack(RUNTIME.mjs)], { type: "text/javascript" });
  ort.env.wasm.wasmPaths = { mjs: URL.createObjectURL(loader), wasm: "unused" };
  ort.env.wasm.wasmBinary = await unpack(RUNTIME.wasm);
  ort.env.wasm.numThreads = 1; // more would need a server that sends special headers
  const open = async (graph) => ort.InferenceSession.create(new Uint8Array(await unpack(graph)));
  stepper = await open(WORLD.step);
  drawer = WORLD.draw && (await open(WORLD.draw));
  start = {};
  for (const [name, { type, shape, data }] of Object.entries(WORLD.state)) {
    start[name] = new ort.Tensor(type, new ARRAYS[type](await unpack(data)), shape);
  }
}

function noise([kind, shape]) {
  const values = new Float32Array(shape.reduce((a, b) => a * b, 1));
  for (let n = 0; n < values.length; ) {
    if (kind === "uniform") {
      values[n++] = Math.floor(Math.random() * 2 ** 24) / 2 ** 24; // below 1 in float32 too
      continue;
    }
    // Marsaglia's polar method gives two for one logarithm. One past the end is dropped.
    const x = 2 * Math.random() - 1, y = 2 * Math.random() - 1, square = x * x + y * y;
    if (square >= 1 || square === 0) continue;
    const scale = Math.sqrt((-2 * Math.log(square)) / square);
    values[n++] = x * scale;
    values[n++] = y * scale;
  }
  return new ort.Tensor("float32", values, shape);
}

async function run(session, given) {
  const inputs = {};
  for (const name of session.inputNames) {
    if (name in given) inputs[name] = new ort.Tensor("float32", given[name]);
    else inputs[name] = state[name] ?? noise(WORLD.noise[name]);
  }
  const outputs = await session.run(inputs);
  for (const name in state) state[name] = outputs[`next_${name}`] ?? state[name];
  return outputs;
}

function step() {
  const control = pending ?? (held.length ? [held.at(-1), 0, 0] : NO_CONTROL);
  pending = null;
  return run(stepper, { control });
}

async function frame(seconds) {
  if (mustReset) {
    [state, phase, pending, mustReset] = [{ ...start }, 1, null, false];
    return show(await (drawer ? run(drawer, { phase: [1] }) : step()));
  }
  if (!isPlaying) return;
  phase += Math.min(seconds * WORLD.pace, 1); // a slow device slows the world, and skips nothing
  let outputs = null;
  if (phase > 1) [outputs, phase] = [await step(), phase - 1];
  if (drawer) outputs = { ...outputs, ...(await run(drawer, { phase: [phase] })) };
  if (outputs) show(outputs);
}

function show({ picture, marks, counters }) {
  const [height, width] = picture.dims, colours = picture.data;
  const image = new ImageData(width, height), bytes = image.data.fill(255);
  for (let n = 0; n < width * height; n++) {
    for (let c = 0; c < 3; c++) bytes[4 * n + c] = 255 * colours[3 * n + c];
  }
  resize(pixels, width, height).putImageData(image, 0, 0);
  canvas.style.aspectRatio = width / height;
  canvas.style.imageRendering = marks || WORLD.is_smooth ? "auto" : "pixelated";
  // Only marks need the screen's own pixels. The browser enlarges a bare picture more cheaply.
  const across = marks ? Math.round(canvas.clientWidth * Math.min(devicePixelRatio, 2)) : width;
  const pen = resize(canvas, across, Math.round((across * height) / width));
  pen.imageSmoothingEnabled = WORLD.is_smooth;
  pen.drawImage(pixels, 0, 0, canvas.width, canvas.height);
  for (let row = (marks?.dims[0] ?? 0) - 1; row >= 0; row--) {
    mark(pen, ...marks.data.subarray(6 * row, 6 * row + 6));
  }
  byId("counters").querySelectorAll("dd").forEach((cell, n) => {
    const text = format(counters.data[n]);
    if (cell.textContent !== text) cell.textContent = text;
  });
  canvas.dataset.frames = ++frames;
}

const [FINE, WHOLE] = [1, 0].map((maximumFractionDigits) =>
  new Intl.NumberFormat(undefined, { maximumFractionDigits, signDisplay: "negative" }));
const format = (value) => (Math.abs(value) < 100 ? FINE : WHOLE).format(value);

function resize(surface, width, height) {
  if (surface.width !== width) surface.width = width;
  if (surface.height !== height) surface.height = height;
  return surface.getContext("2d", { alpha: false });
}

const BODY = new Path2D("M1.4 0Q0.3 0.85-0.9 0.8Q-0.5 0-0.9-0.8Q0.3-0.85 1.4 0Z");
const RING = new Path2D("M2 0A2 2 0 0 0-2 0A2 2 0 0 0 2 0");

function mark(pen, x, y, right, down, kind, isPlayer) {
  const size = canvas.width / 48, [cos, sin] = [size * right, size * down];
  pen.setTransform(cos, sin, -sin, cos, x * canvas.width, y * canvas.height);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 0.2, lineJoin: "round" });
  pen.fillStyle = WORLD.legend[kind][1];
  pen.fill(BODY);
  pen.stroke(BODY);
  if (isPlayer) pen.stroke(RING);
  pen.resetTransform();
}

function play(isOn) {
  isPlaying = isOn;
  byId("play").textContent = isOn ? "Pause" : "Play";
}

function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function describe() {
  for (const id of ["title", "summary", "hint", "about"]) byId(id).textContent = WORLD[id];
  document.title = `${WORLD.title} · SuperSim`;
  for (const [label, colour] of WORLD.legend) {
    add(byId("legend"), "li", label).style.setProperty("--colour", colour);
  }
  for (const label of WORLD.counters) {
    const card = add(byId("counters"), "div");
    add(card, "dt", label);
    add(card, "dd", "–");
  }
}

function addButton([label, action, keys]) {
  const button = add(byId("steering"), "button", label);
  button.setAttribute("aria-label", label);
  if (keys.length) add(button, "kbd", KEY_SIGNS[keys[0]] ?? keys[0].toUpperCase());
  const ask = () => { pending = [action, 0, 0]; play(true); };
  const hold = (isDown) => {
    held = held.filter((other) => other !== action).concat(isDown ? [action] : []);
    button.classList.toggle("held", isDown);
    if (isDown) ask();
  };
  button.onpointerdown = () => hold(true);
  button.onpointerup = button.onpointerleave = button.onpointercancel = () => hold(false);
  button.onclick = (event) => event.detail === 0 && ask(); // by Enter, or by a screen reader
  button.oncontextmenu = (event) => event.preventDefault(); // which a long press would open
  addEventListener("blur", () => hold(false));
  for (const type of ["keydown", "keyup"]) {
    addEventListener(type, (event) => {
      if (!keys.some((key) => key.toLowerCase() === event.key.toLowerCase())) return;
      if (type === "keyup") return hold(false);
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      if (!event.repeat) hold(true);
    });
  }
}

function listen() {
  byId("play").onclick = () => play(!isPlaying);
  byId("reset").onclick = () => { play(false); mustReset = true; };
  byId("play").disabled = byId("reset").disabled = false;
  byId("steering").hidden = !WORLD.buttons.length;
  WORLD.buttons.forEach(addButton);
  if (WORLD.input !== "tap") return;
  canvas.classList.add("tap");
  canvas.onclick = (event) => {
    pending = [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight, 1];
    play(true);
  };
}

async function main() {
  byId("status").textContent = "Loading…";
  describe();
  await load();
  listen();
  byId("status").hidden = true;
  for (let before = performance.now(); ; ) {
    const now = await new Promise(requestAnimationFrame);
    await frame(Math.max(now - before, 0) / 1000);
    before = now;
  }
}

main().catch((error) => {
  const textContent = `This page stopped. It needs a browser from 2023 or later. (${error})`;
  Object.assign(byId("status"), { hidden: false, textContent });
  throw error;
});
