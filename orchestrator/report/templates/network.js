const RED = "#c9372c", ORANGE = "#e07b00", INK = "#1c2430";

// A cleared context that draws in CSS pixels and is sharp on dense screens.
function freshContext(canvas) {
  const ratio = window.devicePixelRatio;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

// The network on a canvas that can be moved and zoomed. It knows nothing of time.
class NetworkView {
  constructor(canvas, data, onHover, onChoose) {
    Object.assign(this, { canvas, data, zoom: 1, panX: 0, panY: 0 });
    this.width = data.x.reduce((a, b) => Math.max(a, b));
    this.height = data.y.reduce((a, b) => Math.max(a, b));
    const lengths = Float64Array.from(data.links, ([a, b]) => Math.hypot(data.x[a] - data.x[b], data.y[a] - data.y[b]));
    this.usualLink = lengths.sort()[lengths.length >> 1] || 1;
    this.linkLayer = document.createElement("canvas");
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return onHover(this.nodeAt(event));
      dragged += Math.hypot(event.movementX, event.movementY);
      this.panX += event.movementX;
      this.panY += event.movementY;
      this.draw();
    };
    canvas.onpointerleave = () => onHover(null);
    canvas.onclick = (event) => dragged < 4 && onChoose(this.nodeAt(event));
    canvas.ondblclick = () => this.magnify(0);
    canvas.onwheel = (event) => {
      if (!(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      const x = event.offsetX - canvas.clientWidth / 2, y = event.offsetY - canvas.clientHeight / 2;
      this.magnify(Math.exp(-event.deltaY / 300), x, y);
    };
  }

  // Zoom about a point, which counts from the middle.
  magnify(factor, x = 0, y = 0) {
    const zoom = Math.min(500, Math.max(1, this.zoom * factor));
    this.panX = zoom > 1 ? x + ((this.panX - x) * zoom) / this.zoom : 0;
    this.panY = zoom > 1 ? y + ((this.panY - y) * zoom) / this.zoom : 0;
    this.zoom = zoom;
    this.draw();
  }

  nodeAt(event) {
    let nearest = null, least = this.radius + 6;
    this.x.forEach((x, node) => {
      const distance = Math.hypot(x - event.offsetX, this.y[node] - event.offsetY);
      if (distance < least) [nearest, least] = [node, distance];
    });
    return nearest;
  }

  // A scene has each node's `colour`, `down` and `stopped`, the sets `paused` and `cut`, and the nodes to `name`.
  draw(scene = this.scene) {
    this.scene = scene;
    const { canvas, data } = this, context = freshContext(canvas);
    const wide = canvas.clientWidth, high = canvas.clientHeight;
    if (wide <= 40) return;
    const scale = this.zoom * Math.min((wide - 40) / (this.width || 1e-3), (high - 40) / (this.height || 1e-3));
    this.x = data.x.map((x) => wide / 2 + this.panX + (x - this.width / 2) * scale);
    this.y = data.y.map((y) => high / 2 + this.panY + (y - this.height / 2) * scale);
    const room = Math.min((0.25 * high * this.zoom) / Math.sqrt(data.x.length), 0.4 * scale * this.usualLink);
    this.radius = Math.min(8, Math.max(2, room));

    // Links take most of the time, and seldom change from one frame to the next.
    const view = [canvas.width, canvas.height, this.zoom, this.panX, this.panY].join();
    if (view !== this.linkView) {
      this.linkView = view;
      Object.assign(this.linkLayer, { width: canvas.width, height: canvas.height });
      const layer = this.linkLayer.getContext("2d");
      layer.setTransform(context.getTransform());
      this.drawLinks(layer, data.links, "#c3c9d1", data.links.length > 2000 * this.zoom ? 0.5 : 1);
    }
    context.drawImage(this.linkLayer, 0, 0, wide, high);
    const cut = [...scene.cut].map((place) => data.links[place]);
    this.drawLinks(context, [...cut, ...data.links.filter(([a, b]) => scene.down[a] || scene.down[b])], "#fffd", 2);
    context.setLineDash([4, 3]);
    this.drawLinks(context, cut, RED, 1);
    context.setLineDash([]);
    for (const node of scene.name) this.drawLinks(context, data.links.filter((link) => link.includes(node)), ORANGE, 1.5);
    data.x.forEach((_, node) => scene.down[node] || this.drawNode(context, node));
    data.x.forEach((_, node) => scene.down[node] && this.drawCross(context, node));
    for (const node of scene.name) this.drawName(context, node);
  }

  drawLinks(context, links, colour, width) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    for (const [a, b] of links) {
      context.beginPath();
      context.moveTo(this.x[a], this.y[a]);
      context.lineTo(this.x[b], this.y[b]);
      context.stroke();
    }
  }

  drawNode(context, node) {
    const x = this.x[node], y = this.y[node], radius = this.radius, colour = this.scene.colour[node];
    const stopped = this.scene.stopped[node];
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fillStyle = colour ?? "white";
    context.fill();
    if (stopped || !colour) {
      Object.assign(context, { strokeStyle: stopped ? INK : "#8a939f", lineWidth: radius / (stopped ? 4 : 6) });
      context.stroke();
    }
    if (this.scene.paused.has(node)) {
      Object.assign(context, { strokeStyle: ORANGE, lineWidth: 2 });
      context.strokeRect(x - radius - 3, y - radius - 3, 2 * radius + 6, 2 * radius + 6);
    }
  }

  drawCross(context, node) {
    const x = this.x[node], y = this.y[node], arm = Math.max(4, this.radius - 2);
    Object.assign(context, { strokeStyle: RED, lineWidth: 2.5 });
    context.beginPath();
    for (const side of [arm, -arm]) {
      context.moveTo(x - arm, y - side);
      context.lineTo(x + arm, y + side);
    }
    context.stroke();
  }

  drawName(context, node) {
    const x = this.x[node], y = this.y[node], name = this.data.names[node].slice(0, 40);
    Object.assign(context, { strokeStyle: ORANGE, lineWidth: 2.5 });
    context.beginPath();
    context.arc(x, y, this.radius + 3, 0, 2 * Math.PI);
    context.stroke();
    const side = x > this.canvas.clientWidth / 2 ? -1 : 1, left = x + side * (this.radius + 8);
    Object.assign(context, { font: "600 13px system-ui", strokeStyle: "white", lineWidth: 4, fillStyle: INK });
    context.textAlign = side > 0 ? "left" : "right";
    context.strokeText(name, left, y + 4);
    context.fillText(name, left, y + 4);
  }
}
