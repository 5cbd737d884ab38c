// Draws the frames that _screen.py sends. Places on a map run from 0 to 1, with y upward.
// `canvas`, `words`, `data` and `state` come from Panel's ReactiveHTML.

const pen = canvas.getContext("2d")
const INK = "#444", FAINT = "#e6e6e6", DAY = 864e5
const FORMAT = new Intl.NumberFormat("en", {maximumFractionDigits: 10})
const SHORT = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 6})
const kept = new Map()
const whole = () => ({x: 0, y: 0, size: 1})
let zoom = whole(), boxes = [], drag = null

function ticks(low, high, most) {
  const rough = (high - low) / Math.max(most, 1), power = 10 ** Math.floor(Math.log10(rough))
  const step = power * [1, 2, 5, 10].find((n) => n * power >= rough), found = []
  for (let k = Math.ceil(low / step - 1e-9); k * step <= high + step * 1e-9 && found.length < 40; k++)
    found.push([k * step, number(k * step)])
  return found
}

function number(value) {
  const size = Math.abs(value), tidy = +value.toPrecision(10)
  return size >= 1e8 || (size && size < 1e-4) ? (+value.toPrecision(3)).toExponential() : FORMAT.format(tidy)
}

function dateTicks(low, high, most) {
  const days = (high - low) / DAY / Math.max(most, 1), text = (t, n) => new Date(t).toISOString().slice(0, n)
  if (days < 20) return ticks(low / DAY, high / DAY, most).map(([d]) => [d * DAY, text(d * DAY, days < 1 ? 16 : 10)])
  const step = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000].find((n) => n * 30.4 >= days) ?? 24000, found = []
  for (let k = Math.floor(new Date(low).getUTCFullYear() * 12 / step); found.length < 40; k++) {
    const time = new Date(0).setUTCFullYear(0, k * step, 1)
    if (!(time <= high)) break
    if (time >= low) found.push([time, text(time, step < 12 ? 7 : 4)])
  }
  return found
}

function write(text, x, y, align = "center", turned = false) {
  pen.save()
  pen.fillStyle = INK, pen.textAlign = align, pen.translate(x, y)
  if (turned) pen.rotate(-Math.PI / 2)
  pen.fillText(text, 0, 0)
  pen.restore()
}

function stroke(points, colour, width, dash = []) {
  pen.beginPath()
  let lifted = true
  for (const [x, y] of points) {
    if (!isFinite(y)) lifted = true
    else lifted ? pen.moveTo(x, y) : pen.lineTo(x, y), lifted = false
  }
  pen.strokeStyle = colour, pen.lineWidth = width, pen.setLineDash(dash), pen.stroke()
}

// An image whose pixels `fill` sets. One of each size is kept, since they are slow to make.
function painted(columns, rows, fill) {
  const key = `${columns} ${rows}`
  if (kept.size > 20) kept.clear()
  if (!kept.has(key)) kept.set(key, [new OffscreenCanvas(columns, rows).getContext("2d"), new ImageData(columns, rows)])
  const [sheet, image] = kept.get(key)
  fill(new Uint32Array(image.data.buffer))
  sheet.putImageData(image, 0, 0)
  return sheet.canvas
}

function picture(levels, [rows, columns], colours) {
  return painted(columns, rows, (pixels) => levels.forEach((level, k) => pixels[k] = colours[level]))
}

// Circle, triangle, square, diamond and upturned triangle, over x and y from -1 to 1.
const SHAPES = [
  (x, y) => x * x + y * y < 0.85,
  (x, y) => Math.abs(x) < (y + 1.2) / 2,
  (x, y) => Math.max(Math.abs(x), Math.abs(y)) < 0.8,
  (x, y) => Math.abs(x) + Math.abs(y) < 1.1,
  (x, y) => Math.abs(x) < (1.2 - y) / 2,
]

// Stamping pixels is many times faster than a call of the canvas for each animal.
function animals(species, columns, rows, side) {
  return painted(columns, rows, (pixels) => {
    pixels.fill(0)
    for (const dots of species) {
      const stamp = [], half = (side - 1) / 2
      for (let y = 0; y < side; y++) for (let x = 0; x < side; x++)
        if (SHAPES[dots.shape % 5]((x - half) / side * 2, (y - half) / side * 2)) stamp.push(x, y)
      for (let k = 0; k < dots.x.length; k++) {
        const left = Math.round((dots.x[k] / 65535 - zoom.x) / zoom.size * columns - side / 2)
        const top = Math.round((1 - (dots.y[k] / 65535 - zoom.y) / zoom.size) * rows - side / 2)
        for (let n = 0; n < stamp.length; n += 2) {
          const x = left + stamp[n], y = top + stamp[n + 1]
          if (x >= 0 && x < columns && y >= 0 && y < rows) pixels[y * columns + x] = dots.colour
        }
      }
    }
  })
}

function drawMap(scene, map, box) {
  const {left, top, width, height} = box, ratio = devicePixelRatio
  const across = (x) => left + (x - zoom.x) / zoom.size * width
  const up = (y) => top + height - (y - zoom.y) / zoom.size * height
  pen.save()
  pen.beginPath(), pen.rect(left, top, width, height), pen.clip()
  pen.imageSmoothingEnabled = false
  for (const layer of scene.layers)
    pen.drawImage(picture(layer.levels, layer.shape, layer.colours), across(0), up(1), width / zoom.size, height / zoom.size)
  const count = scene.dots.reduce((sum, dots) => sum + dots.x.length, 1)
  const size = Math.max(3, Math.min(9, 0.8 * Math.sqrt(width * height / count) / zoom.size))
  if (count > 1)
    pen.drawImage(animals(scene.dots, ...[width, height, size].map((n) => Math.round(n * ratio))), left, top, width, height)
  if (scene.trail.length) {
    const points = scene.trail.map(([x, y]) => [across(x), up(y)])
    stroke(points, "#111", 1.5)
    pen.beginPath(), pen.arc(...points.at(-1), 8, 0, 7), pen.lineWidth = 2, pen.stroke()
  }
  pen.restore()
  pen.strokeStyle = "#bbb", pen.lineWidth = 1, pen.setLineDash([]), pen.strokeRect(left, top, width, height)
  const [west, south, wide, tall] = map.extent, seen = (at, start, length) => [start + at * length, start + (at + zoom.size) * length]
  for (const [x, text] of ticks(...seen(zoom.x, west, wide), width / 85)) write(text, across((x - west) / wide), top + height + 11)
  write(`x (${map.unit})`, left + width / 2, top + height + 26)
  if (box === boxes[0] || box.left === boxes[0].left) {
    for (const [y, text] of ticks(...seen(zoom.y, south, tall), height / 85)) write(text, left - 10, up((y - south) / tall), "center", true)
    write(`y (${map.unit})`, left - 27, top + height / 2, "center", true)
  }
  write(scene.title, left, top - 9, "left")
}

function drawKey(map, colours, left, top) {
  const [low, high] = map.span.map(number), start = left + pen.measureText(low).width + 6
  write(low, left, top, "left")
  pen.drawImage(picture(Array.from({length: 255}, (_, k) => k), [1, 255], colours), start, top - 5, 110, 10)
  write(`${high}   ${map.label}`, start + 116, top, "left")
}

function drawSeries(all, left, top, width, height) {
  const {x, end, plots} = all, each = Math.min((height - 34) / plots.length, 300)
  left += 62, width -= 84
  const across = (at) => left + (at - x[0]) / (end - x[0]) * width
  const marks = (all.label == "date" ? dateTicks : ticks)(x[0], end, width / 75)
  plots.forEach((plot, k) => {
    const roof = top + k * each + 22, floor = top + (k + 1) * each - 4, [low, high] = plot.span
    const up = (y) => floor - (y - low) / (high - low) * (floor - roof)
    write(plot.label, left, roof - 12, "left")
    for (const [y, text] of ticks(low, high, Math.max(2, (floor - roof) / 32))) {
      stroke([[left, up(y)], [left + width, up(y)]], FAINT, 1)
      write(Math.abs(y) >= 1e6 && Math.abs(y) < 1e15 ? SHORT.format(y) : text, left - 6, up(y), "right")
    }
    const path = (values) => Array.from(values, (y, n) => [across(x[n]), up(y)])
    if (plot.lines.length > 1) stroke(path(plot.lines[1]), "#555", 1.5, [5, 4])
    stroke(path(plot.lines[0]), plot.colour, 2)
    pen.beginPath(), pen.arc(...path(plot.lines[0]).at(-1), 3, 0, 7), pen.fillStyle = plot.colour, pen.fill()
  })
  const floor = top + plots.length * each
  for (const [at, text] of marks) write(all.label == "year" ? text.replace(",", "") : text, across(at), floor + 9)
  write(all.label, left + width / 2, floor + 25)
}

// Maps stand side by side with the series on their right, or if they are wide, all one above another.
function arrange(frame, width, height) {
  const count = frame.scenes.length
  if (!count) return [[], [0, 0, width, height]]
  const aspect = Math.min(8, Math.max(0.2, frame.map.extent[2] / frame.map.extent[3])), isWide = aspect > 2.5
  const room = isWide ? [width - 64, height / 2 / count - 50] : [(width * (count > 1 ? 0.72 : 0.56) - 40) / count - 18, height - 78]
  const wide = Math.round(Math.min(room[0], room[1] * aspect)), tall = Math.round(wide / aspect)
  const found = frame.scenes.map((_, k) => (
    {left: 40 + (isWide ? 0 : k * (wide + 26)), top: 20 + (isWide ? k * (tall + 50) : 0), width: wide, height: tall}
  ))
  const last = found.at(-1), right = last.left + wide + 8, below = last.top + tall + 60
  return [found, isWide ? [0, below, width, height - below] : [right, 0, width - right, height]]
}

function draw() {
  const frame = data.frame, {clientWidth: width, clientHeight: height} = canvas
  if (!frame.number || !width) return
  const wanted = [width, height].map((side) => Math.round(side * devicePixelRatio))
  if (canvas.width != wanted[0] || canvas.height != wanted[1]) [canvas.width, canvas.height] = wanted
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0)
  pen.clearRect(0, 0, width, height)
  pen.font = "12px system-ui, sans-serif", pen.textBaseline = "middle"
  const followed = frame.scenes[0]?.trail.at(-1)
  if (followed && zoom.size < 1 && !drag) look(followed[0] - zoom.size / 2, followed[1] - zoom.size / 2, zoom.size)
  let rest
  [boxes, rest] = arrange(frame, width, height)
  frame.scenes.forEach((scene, k) => drawMap(scene, frame.map, boxes[k]))
  if (frame.map?.label) drawKey(frame.map, frame.scenes[0].layers[0].colours, 40, boxes.at(-1).top + boxes[0].height + 46)
  if (frame.series.plots.length) drawSeries(frame.series, ...rest)
  words.replaceChildren(...frame.words.map(([text, colour]) => {
    const span = document.createElement("span")
    span.textContent = text, span.style.color = colour
    return span
  }))
  canvas.dataset.step = frame.step
}

function look(x, y, size) {
  const within = (at) => Math.max(0, Math.min(1 - size, at))
  zoom = {x: within(x), y: within(y), size}
}

// Where on a map's own box the pointer is, from 0 to 1.
function pointed(event) {
  return boxes.map((box) => [(event.offsetX - box.left) / box.width, 1 - (event.offsetY - box.top) / box.height])
    .find((at) => at.every((share) => share >= 0 && share < 1))
}

canvas.onwheel = (event) => {
  const at = pointed(event)
  if (!at) return
  event.preventDefault()
  const size = Math.max(0.01, Math.min(1, zoom.size * (event.deltaY > 0 ? 1.25 : 0.8)))
  look(zoom.x + at[0] * (zoom.size - size), zoom.y + at[1] * (zoom.size - size), size), draw()
}
canvas.onpointerdown = (event) => drag = pointed(event) && {x: event.offsetX, y: event.offsetY, from: zoom, moved: false}
canvas.onpointerleave = () => drag = null
canvas.onpointermove = (event) => {
  canvas.style.cursor = pointed(event) ? "crosshair" : "default"
  if (!drag) return
  const dx = event.offsetX - drag.x, dy = event.offsetY - drag.y, {x, y, size} = drag.from
  drag.moved ||= Math.hypot(dx, dy) > 4
  if (drag.moved) look(x - dx / boxes[0].width * size, y + dy / boxes[0].height * size, size), draw()
}
canvas.onpointerup = (event) => {
  const at = pointed(event)
  if (drag && !drag.moved && at) data.clicked = [zoom.x + at[0] * zoom.size, zoom.y + at[1] * zoom.size, event.timeStamp]
  drag = null
}

let isWaiting = false
state.show = () => {
  if (isWaiting) return
  isWaiting = true
  requestAnimationFrame(() => {
    isWaiting = false
    draw()
    data.drawn = data.frame.number ?? 0
  })
}
new ResizeObserver(state.show).observe(canvas)
