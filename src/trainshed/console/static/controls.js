// See kit/controls.py.
shed.components["shed-choice"] = {
  props: ["modelValue", "options", "reasons", "loopback"],
  emits: ["update:modelValue"],
  data: () => ({ group: createRandomUUID() }),
  template: `
    <div class="choice" role="radiogroup">
      <label v-for="[value, label] in options" :key="value" :title="reasons[value] || null">
        <input type="radio" :name="group" :checked="value === modelValue" :disabled="Boolean(reasons[value])"
               @change="$emit('update:modelValue', value)">{{ label }}
      </label>
    </div>`,
};

shed.components["shed-rows"] = {
  props: ["modelValue", "noun", "cells", "loopback"],
  emits: ["update:modelValue"],
  data: () => ({ rows: [] }),
  watch: {
    modelValue: {
      immediate: true,
      handler(rows) {
        this.rows = rows;
      },
    },
  },
  methods: {
    change(rows) {
      this.$emit("update:modelValue", (this.rows = rows));
      shed.keepTyped(this.$el, rows);
    },
    set(place, key, value) {
      this.change(this.rows.map((row, index) => (index === place ? { ...row, [key]: value } : row)));
    },
    async add() {
      this.change([...this.rows, {}]);
      await this.$nextTick();
      this.$el.querySelector(".rows-line:last-of-type :is(textarea, select)").focus();
    },
    remove(place) {
      this.change(this.rows.filter((_, index) => index !== place));
      this.$refs.adder.focus();
    },
    title(cell, place) {
      return `${cell.label} of ${this.noun} ${place + 1}`;
    },
  },
  // A cell is a text area because an input would drop the line breaks of a value from a job file.
  template: `
    <div class="rows" role="group" :style="{ '--cells': cells.map((cell) => cell.width).join(' ') }">
      <div v-if="rows.length" class="rows-line muted small" aria-hidden="true">
        <span v-for="cell in cells">{{ cell.label }}</span>
      </div>
      <div v-for="(row, place) in rows" class="rows-line">
        <template v-for="cell in cells">
          <input v-if="cell.is_flag" type="checkbox" :aria-label="title(cell, place)" :checked="row[cell.key] === true"
                 @change="set(place, cell.key, $event.target.checked)">
          <select v-else-if="cell.options" class="plain-input" :aria-label="title(cell, place)" :value="row[cell.key] ?? ''"
                  @change="set(place, cell.key, $event.target.value)">
            <option v-for="(label, value) in cell.options" :value="value">{{ label }}</option>
            <option v-if="row[cell.key] && !(row[cell.key] in cell.options)" :value="row[cell.key]">{{ row[cell.key] }}</option>
          </select>
          <textarea v-else class="plain-input mono" rows="1" spellcheck="false" :aria-label="title(cell, place)"
                    :placeholder="cell.placeholder" :value="row[cell.key] ?? ''"
                    @input="set(place, cell.key, $event.target.value)" @keydown.enter.exact.prevent />
        </template>
        <button type="button" class="btn btn-quiet btn-square" :aria-label="'Remove ' + noun + ' ' + (place + 1)" @click="remove(place)">
          <q-icon name="o_close" />
        </button>
      </div>
      <button ref="adder" type="button" class="btn btn-quiet rows-add" @click="add"><q-icon name="o_add" />Add {{ noun }}</button>
    </div>`,
};

shed.components["shed-yaml"] = {
  props: ["modelValue", "placeholder", "ariaLabel", "loopback"],
  emits: ["update:modelValue"],
  template: `<div class="yaml" />`,
  async mounted() {
    const CM = await import("nicegui-codemirror");
    const yaml = await CM.languages.find((each) => each.name === "YAML").load();
    if (this.isGone) return;
    const report = ({ docChanged, transactions, state }) => {
      if (!docChanged || transactions.some((each) => each.isUserEvent("server"))) return;
      this.$emit("update:modelValue", state.doc.toString());
      shed.keepTyped(this.$el, state.doc.toString());
    };
    this.editor = new CM.EditorView({
      parent: this.$el,
      doc: this.modelValue.text,
      extensions: [
        yaml,
        // Classes, such as "yaml-comment", so that the style sheet gives the colours of either theme.
        CM.syntaxHighlighting({ style: (tags) => tags.map((tag) => `yaml-${String(tag).match(/\w+/)}`).join(" ") }),
        CM.lineNumbers(),
        CM.history(),
        CM.keymap.of([...CM.defaultKeymap, ...CM.historyKeymap]),
        CM.placeholder(this.placeholder),
        CM.EditorView.lineWrapping,
        CM.EditorView.contentAttributes.of({ "aria-label": this.ariaLabel, tabindex: "0" }),
        CM.EditorView.updateListener.of(report),
      ],
    });
  },
  beforeUnmount() {
    this.isGone = true;
    this.editor?.destroy();
  },
  watch: {
    modelValue({ text }) {
      const shown = this.editor?.state.doc;
      if (!shown || shown.toString() === text) return;
      this.editor.dispatch({ changes: { from: 0, to: shown.length, insert: text }, userEvent: "server" });
    },
  },
};
