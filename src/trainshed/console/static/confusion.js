// A few labels get a table of counts. Many get a map of shares, in which only the cells that are not empty exist.
shed.components["shed-confusion"] = {
  props: ["json"],
  data: () => ({ pointed: null, showsAll: false }),
  computed: {
    matrix() {
      return JSON.parse(this.json);
    },
    size() {
      return this.matrix.per_label.length;
    },
    answers() {
      return [...this.matrix.drawn, this.size];
    },
    counts() {
      return Object.fromEntries(this.matrix.cells.map(([row, column, times]) => [[row, column], times]));
    },
    weakest() {
      const all = this.matrix.per_label.toSorted((a, b) => (a.f1 ?? 101) - (b.f1 ?? 101));
      return this.showsAll ? all : all.slice(0, 10);
    },
  },
  methods: {
    name(index) {
      return this.matrix.per_label[index]?.label ?? "No label";
    },
    percent: (value) => (value === null ? "–" : `${value.toFixed(1)}%`),
    shade(row, column, least) {
      const share = (this.counts[[row, column]] ?? 0) / (this.matrix.per_label[row].samples || 1);
      const [colour, most] = [row === column ? "--accent" : "--bad", least > 20 ? 100 : 50];
      return share ? { background: `color-mix(in srgb, var(${colour}) ${least + (most - least) * share}%, transparent)` } : {};
    },
    place(row, column) {
      return { gridArea: `${this.answers.indexOf(row) + 1} / ${this.answers.indexOf(column) + 1}` };
    },
    tell(row, column) {
      const { label, samples } = this.matrix.per_label[row];
      return `${label} → ${this.name(column)}: ${this.counts[[row, column]] ?? 0} of ${samples}`;
    },
  },
  template: `
    <div class="stack confusion">
      <div class="totals">
        <div><div class="figure">{{ percent(matrix.accuracy) }}</div><div class="muted small">Accuracy</div></div>
        <div><div class="figure">{{ percent(matrix.macro_f1) }}</div><div class="muted small">Macro-F1</div></div>
        <div><div class="figure">{{ matrix.samples.toLocaleString("en") }}</div><div class="muted small">Samples</div></div>
        <div><div class="figure">{{ size }}</div><div class="muted small">Labels</div></div>
      </div>
      <div v-if="size <= 12" class="table-scroll">
        <table class="confusion-counts" :class="{ turned: size > 6 }" aria-label="Confusion matrix">
          <thead><tr>
            <td class="faint small">Right ↓ &nbsp; Answered →</td>
            <th v-for="column in answers" scope="col" :title="name(column)"><div class="clip" :class="{ faint: column === size }">{{ name(column) }}</div></th>
          </tr></thead>
          <tbody><tr v-for="row in matrix.drawn">
            <th scope="row" :title="name(row)"><div class="clip">{{ name(row) }}</div></th>
            <td v-for="column in answers" :style="shade(row, column, 10)" :class="{ faint: !counts[[row, column]] }"
                :title="tell(row, column)">{{ counts[[row, column]] ?? 0 }}</td>
          </tr></tbody>
        </table>
      </div>
      <div v-else class="stack tight">
        <div class="muted small">
          A row for each right label; the answers run in the same order, and end with those that are no label. Point at a cell to read it.
          <template v-if="matrix.drawn.length < size">These are the {{ matrix.drawn.length }} labels of the commonest mistakes.</template>
        </div>
        <div class="confusion-map" role="img" aria-label="Confusion matrix" @mouseleave="pointed = null"
             :style="{ '--labels': matrix.drawn.length, '--cell': matrix.drawn.length > 40 ? '12px' : '18px' }">
          <div><div v-for="row in matrix.drawn" class="clip" :class="{ lit: pointed?.includes(row) }">{{ name(row) }}</div></div>
          <div class="confusion-cells">
            <div v-for="[row, column] in matrix.cells" :style="[place(row, column), shade(row, column, 30)]"
                 :title="tell(row, column)" @mouseenter="pointed = [row, column]" />
          </div>
        </div>
      </div>
      <div class="columns" style="--columns: 1fr 1fr">
        <div class="stack tight">
          <h3>Commonest mistakes</h3>
          <table v-if="matrix.mistakes.length" class="plain-table" aria-label="Commonest mistakes">
            <thead><tr><th>Right</th><th>Answered</th><th class="numeric">Samples</th></tr></thead>
            <tbody><tr v-for="[row, column, times] in matrix.mistakes">
              <td>{{ name(row) }}</td><td :class="{ faint: column === size }">{{ name(column) }}</td><td class="numeric">{{ times }}</td>
            </tr></tbody>
          </table>
          <div v-else class="muted">None: every answer is right.</div>
          <table v-if="matrix.other_answers.length" class="plain-table" aria-label="Answers that are no label">
            <thead><tr><th>Answers that are no label</th><th class="numeric">Samples</th></tr></thead>
            <tbody><tr v-for="each in matrix.other_answers">
              <td :class="{ faint: !each.text }">{{ each.text || "(empty)" }}</td><td class="numeric">{{ each.samples }}</td>
            </tr></tbody>
          </table>
        </div>
        <div class="stack tight">
          <h3>Labels, the weakest first</h3>
          <table class="plain-table" aria-label="Labels">
            <thead><tr><th>Label</th><th v-for="head in ['Samples', 'Precision', 'Recall', 'F1']" class="numeric">{{ head }}</th></tr></thead>
            <tbody><tr v-for="each in weakest">
              <td>{{ each.label }}</td><td class="numeric">{{ each.samples }}</td>
              <td v-for="value in [each.precision, each.recall, each.f1]" class="numeric">{{ percent(value) }}</td>
            </tr></tbody>
          </table>
          <div v-if="size > 10">
            <button type="button" class="btn" @click="showsAll = !showsAll">{{ showsAll ? "Show fewer" : "Show all " + size }}</button>
          </div>
        </div>
      </div>
    </div>`,
};
