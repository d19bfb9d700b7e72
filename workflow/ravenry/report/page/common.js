// What the viewers share: the embedded data, arrays and colours.

const ARRAY_TYPES = { int8: Int8Array, uint8: Uint8Array, uint16: Uint16Array, float32: Float32Array };

function dataOf(element) {
  return JSON.parse(element.querySelector(":scope > script[type='application/json']").textContent);
}

// The inverse of `packing.pack`.
async function unpack({ type, gzip }) {
  const text = atob(gzip);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new ARRAY_TYPES[type](await new Response(stream).arrayBuffer());
}

// The [r, g, b] at `position`, from -1 to 1, along a list of colours.
function colourAt(ramp, position) {
  const index = Math.round(((position + 1) / 2) * (ramp.length - 1));
  return ramp[Math.max(0, Math.min(ramp.length - 1, index))];
}

function signed(value, digits) {
  const size = Math.abs(value).toFixed(digits);
  return Number(size) === 0 ? size : (value < 0 ? "−" : "+") + size;
}

function showScale(element, ramp, { limit, digits, low, high, unit }) {
  // A scale with no meaning for its low end starts at zero.
  const stops = ramp.slice(low ? 0 : ramp.length / 2).map((colour) => `rgb(${colour})`);
  element.querySelector(".ramp").style.background = `linear-gradient(to right, ${stops})`;
  element.querySelector(".least").textContent = signed(low ? -limit : 0, digits);
  element.querySelector(".most").textContent = signed(limit, digits);
  element.querySelector(".low").textContent = low;
  element.querySelector(".high").textContent = high;
  element.querySelector(".unit").textContent = unit;
}

// Calls `move` at a press and all through the drag that follows.
function onDrag(element, move) {
  let last = null;
  const follow = (event) => {
    move(event, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  };
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    last = event;
    follow(event);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) follow(event);
  });
}

// Starts each viewer in turn, so that the page answers while its arrays are unpacked.
async function startAll(selector, start) {
  for (const element of document.querySelectorAll(selector)) {
    await start(element);
    element.dataset.ready = "";
  }
}
