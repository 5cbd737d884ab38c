// Shows the frames that _take_over.py sends, and answers each with the keys that are down.
// `canvas`, `words`, `label`, `data` and `state` come from Panel's ReactiveHTML.

const KEYS = {
  ArrowUp: "up", KeyW: "up", ArrowDown: "down", KeyS: "down", ArrowLeft: "left", KeyA: "left",
  ArrowRight: "right", KeyD: "right", Space: "act",
}
const held = new Set(), tapped = new Set()
let wasGoing = false

canvas.onkeydown = (event) => {
  if (!KEYS[event.code]) return
  event.preventDefault()
  held.add(KEYS[event.code]), tapped.add(KEYS[event.code])
}
canvas.onkeyup = (event) => held.delete(KEYS[event.code])
canvas.onblur = () => held.clear()

state.show = () => requestAnimationFrame(() => {
  const {pixels, side, number, is_going: isGoing} = data.frame, image = new ImageData(side, side)
  for (let k = 0, n = 0; k < pixels.length; k += 3, n += 4) {
    image.data[n] = pixels[k], image.data[n + 1] = pixels[k + 1], image.data[n + 2] = pixels[k + 2]
    image.data[n + 3] = 255
  }
  if (canvas.width != side) canvas.width = canvas.height = side
  canvas.getContext("2d").putImageData(image, 0, 0)
  words.replaceChildren(...data.frame.words.map(([text, colour]) => {
    const span = document.createElement("span")
    span.textContent = `${text}      `, span.style.color = colour
    return span
  }))
  label.textContent = data.frame.label, label.hidden = !data.frame.label
  canvas.dataset.step = data.frame.step
  if (isGoing && !wasGoing) canvas.focus()
  wasGoing = isGoing
  data.drawn = [number, ...new Set([...held, ...tapped])]
  tapped.clear()
})
