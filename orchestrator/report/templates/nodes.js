const MAX_ROWS = 200;
const COLUMNS = {
  name: "node", outcome: "outcome", answer: "answer", right: "right", degree: "degree", settled: "settled at",
  ticks: "ticks", sends: "sends", sent: "bytes sent", received: "bytes received",
};
const WORDS = ["name", "outcome", "answer", "right"];

function shown(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value ?? "";
  if (value && Math.abs(value) < 1e-4) return value.toExponential(2);
  return value.toLocaleString("en", Number.isInteger(value) ? {} : { maximumSignificantDigits: 4 });
}

// The table of nodes, which can be sorted and searched. Users' text goes in only as textContent.
class NodeTable {
  constructor(table, filter, count, onChoose) {
    Object.assign(this, { table, filter, count, onChoose, key: "node", sign: 1 });
    this.compare = new Intl.Collator("en", { numeric: true }).compare;
    for (const key in COLUMNS) {
      const cell = table.tHead.rows[0].appendChild(document.createElement("th"));
      cell.className = WORDS.includes(key) ? "" : "number";
      cell.appendChild(document.createElement("button")).onclick = () => {
        this.sign = this.key === key ? -this.sign : 1;
        this.key = key;
        this.draw();
      };
    }
    filter.oninput = () => this.draw();
  }

  draw(nodes = this.nodes, chosen = this.chosen) {
    Object.assign(this, { nodes, chosen });
    const { key, sign } = this, wanted = this.filter.value.toLowerCase();
    const found = nodes.filter((node) => node.name.toLowerCase().includes(wanted) || node.outcome === wanted);
    found.sort((a, b) => sign * (typeof a[key] === "string" ? this.compare(a[key], b[key]) : a[key] - b[key]));
    Object.entries(COLUMNS).forEach(([own, heading], place) => {
      const arrow = own !== key ? "" : sign > 0 ? " ↑" : " ↓";
      this.table.tHead.rows[0].cells[place].firstChild.textContent = heading + arrow;
    });
    const body = this.table.tBodies[0];
    body.replaceChildren();
    for (const node of found.slice(0, MAX_ROWS)) {
      const row = body.insertRow();
      row.classList.toggle("chosen", node.node === chosen);
      row.classList.toggle("bad", node.right === false || ["failed", "timeout"].includes(node.outcome));
      row.onclick = () => this.onChoose(node.node);
      for (const own in COLUMNS) {
        const text = shown(node[own]);
        Object.assign(row.insertCell(), { textContent: text, title: text, className: WORDS.includes(own) ? "" : "number" });
      }
    }
    this.count.textContent = `${shown(Math.min(found.length, MAX_ROWS))} of ${shown(nodes.length)} shown`;
  }
}
