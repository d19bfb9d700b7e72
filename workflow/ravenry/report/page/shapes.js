// The shape viewer. It draws through a depth buffer of its own, since WebGL is often missing on
// remote desktops and a browser allows a page only a few WebGL canvases.

const SOLID_COLOUR = [240, 190, 110];
const WIRE_COLOUR = [0, 70, 120];

function multiply(a, b) {
  return a.map((row) => [0, 1, 2].map((j) => row[0] * b[0][j] + row[1] * b[1][j] + row[2] * b[2][j]));
}

// `view` has the screen's rightward, upward and outward directions as its rows.
function turned(view, rightwards, downwards) {
  const [c, s] = [Math.cos(rightwards), Math.sin(rightwards)];
  const [d, t] = [Math.cos(downwards), Math.sin(downwards)];
  return multiply([[1, 0, 0], [0, d, -t], [0, t, d]], multiply([[c, 0, s], [0, 1, 0], [-s, 0, c]], view));
}

class Scene {
  constructor(canvas, view, radius) {
    this.canvas = canvas;
    this.view = view;
    // A long shape may just overflow when it stands upright; the view opens with it lying.
    this.zoom = (0.43 * canvas.width) / radius;
    this.image = new ImageData(canvas.width, canvas.height);
    this.depth = new Float32Array(canvas.width * canvas.height).fill(-Infinity);
  }

  // Pixels rightwards, downwards and towards the reader.
  project(vertices) {
    const { width, height } = this.canvas;
    const points = [];
    for (let at = 0; at < vertices.length; at += 3) {
      const [x, y, z] = this.view.map((row) =>
        this.zoom * (row[0] * vertices[at] + row[1] * vertices[at + 1] + row[2] * vertices[at + 2]));
      points.push([width / 2 + x, height / 2 - y, z]);
    }
    return points;
  }

  plot(x, y, z, red, green, blue) {
    const at = y * this.canvas.width + x;
    if (x < 0 || x >= this.canvas.width || !(z > this.depth[at])) return;
    this.depth[at] = z;
    const pixels = this.image.data;
    pixels[4 * at] = red;
    pixels[4 * at + 1] = green;
    pixels[4 * at + 2] = blue;
    pixels[4 * at + 3] = 255;
  }

  solid(vertices, faces, colourOf) {
    const points = this.project(vertices);
    const normals = points.map(() => [0, 0, 0]);
    for (const face of faces) {
      const [a, b, c] = face.map((vertex) => points[vertex]);
      for (let axis = 0; axis < 3; axis++) {
        const [i, j] = [(axis + 1) % 3, (axis + 2) % 3];
        const part = (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i]);
        for (const vertex of face) normals[vertex][axis] += part;
      }
    }
    const colours = normals.map((normal, vertex) => {
      const light = 0.45 + (0.55 * Math.abs(normal[2])) / Math.hypot(...normal);
      return colourOf(vertex).map((channel) => channel * light);
    });
    for (const [a, b, c] of faces) {
      this.triangle(points[a], points[b], points[c], colours[a], colours[b], colours[c]);
    }
  }

  triangle(a, b, c, p, q, r) {
    const area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
    const [left, right] = [Math.ceil(Math.min(a[0], b[0], c[0])), Math.max(a[0], b[0], c[0])];
    const [top, bottom] = [Math.ceil(Math.min(a[1], b[1], c[1])), Math.max(a[1], b[1], c[1])];
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const u = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) / area;
        const v = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) / area;
        const w = 1 - u - v;
        if (u < -1e-6 || v < -1e-6 || w < -1e-6) continue;
        this.plot(x, y, u * a[2] + v * b[2] + w * c[2],
          u * p[0] + v * q[0] + w * r[0], u * p[1] + v * q[1] + w * r[1], u * p[2] + v * q[2] + w * r[2]);
      }
    }
  }

  wire(vertices, faces) {
    const points = this.project(vertices);
    const [red, green, blue] = WIRE_COLOUR;
    for (const face of faces) {
      face.forEach((from, corner) => {
        const to = face[(corner + 1) % 3];
        // Each edge of a closed surface belongs to two faces, once in each direction.
        if (to < from) return;
        const [a, b] = [points[from], points[to]];
        const steps = Math.ceil(Math.hypot(b[0] - a[0], b[1] - a[1]));
        for (let step = 0; step < steps; step++) {
          const t = step / steps;
          const [x, y] = [Math.round(a[0] + t * (b[0] - a[0])), Math.round(a[1] + t * (b[1] - a[1]))];
          // Lifted a little, or the wire would flicker where the two surfaces meet.
          this.plot(x, y, a[2] + t * (b[2] - a[2]) + 1, red, green, blue);
        }
      });
    }
  }

  show() {
    const pen = this.canvas.getContext("2d");
    const { width, height } = this.canvas;
    pen.putImageData(this.image, 0, 0);
    pen.font = "22px sans-serif";
    pen.textAlign = "center";
    pen.textBaseline = "middle";
    pen.fillStyle = pen.strokeStyle = "#4a5560";
    pen.lineWidth = 2;
    ["LR", "PA", "IS"].forEach((ends, axis) => {
      const [dx, dy] = [this.view[0][axis], -this.view[1][axis]];
      // An axis that points at the reader would print its two letters over each other.
      if (Math.hypot(dx, dy) < 0.4) return;
      const at = (reach) => [70 + reach * dx, height - 70 + reach * dy];
      pen.beginPath();
      pen.moveTo(...at(-32));
      pen.lineTo(...at(32));
      pen.stroke();
      pen.fillText(ends[0], ...at(-50));
      pen.fillText(ends[1], ...at(50));
    });
    const bar = 10 * this.zoom;
    pen.fillRect(width - 24 - bar, height - 24, bar, 3);
    pen.fillText("10 mm", width - 24 - bar / 2, height - 42);
  }
}

async function startShapeViewer(element) {
  const data = dataOf(element);
  const corners = await unpack(data.faces);
  const faces = Array.from({ length: corners.length / 3 }, (_, at) => [...corners.subarray(3 * at, 3 * at + 3)]);
  for (const shape of data.shapes) {
    for (const name of ["before", "after", "outward"]) shape[name] &&= await unpack(shape[name]);
  }
  const [first, second] = element.querySelectorAll("canvas");
  const choice = element.querySelector("select");
  const gain = element.querySelector(".gain");
  let view = data.view;
  let waiting = false;

  function draw() {
    waiting = false;
    const { before, after, outward, scale } = data.shapes[choice?.selectedIndex ?? 0];
    const overlay = new Scene(first, view, data.radius);
    if (after) {
      const moved = after.map((value, at) => before[at] + gain.valueAsNumber * (value - before[at]));
      overlay.solid(moved, faces, () => SOLID_COLOUR);
      overlay.wire(before, faces);
      const map = new Scene(second, view, data.radius);
      map.solid(before, faces, (vertex) => colourAt(data.ramp, outward[vertex] / scale.limit));
      map.show();
      showScale(element.querySelector(".scale"), data.ramp, scale);
      gain.nextElementSibling.textContent = `× ${gain.value}`;
    } else {
      overlay.solid(before, faces, () => SOLID_COLOUR);
    }
    overlay.show();
  }

  function turn(rightwards, downwards) {
    view = turned(view, rightwards, downwards);
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  for (const canvas of element.querySelectorAll("canvas")) {
    onDrag(canvas, (_, dx, dy) => turn(dx / 100, dy / 100));
    canvas.addEventListener("keydown", (event) => {
      if (!arrows[event.key]) return;
      event.preventDefault();
      turn(...arrows[event.key].map((step) => step / 6));
    });
  }
  element.addEventListener("input", draw);
  element.querySelector(".reset").addEventListener("click", () => {
    view = data.view;
    draw();
  });
  draw();
}

startAll(".shape-viewer", startShapeViewer);
