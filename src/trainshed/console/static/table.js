// Rows are keyed, so a refresh changes only the text that differs: focus, selection and open menus stay.
shed.components["shed-table"] = {
  props: ["label", "columns", "rows", "empty", "problem", "searchable", "search", "narrowed", "cursor", "next",
          "selectable", "selected", "bulk"],
  emits: ["search", "turn", "choose", "act", "retry"],
  data() {
    return { typed: this.search, sent: [] };
  },
  computed: {
    hasActions() {
      return this.rows.some((row) => row.actions.length);
    },
    allSelected() {
      return this.rows.every((row) => this.selected.includes(row.key));
    },
  },
  watch: {
    // The server's echo of earlier typing must not undo later typing.
    search(words) {
      const echo = this.sent.lastIndexOf(words);
      this.sent.splice(0, echo < 0 ? Infinity : echo + 1);
      if (echo < 0) this.typed = words;
    },
  },
  methods: {
    // A cursor leads only forwards. The browser's tab remembers the way back, which so outlasts the page.
    turn(forwards) {
      const before = (cursor) => `shedBefore ${location.pathname} ${this.label} ${cursor}`;
      if (forwards) sessionStorage[before(this.next)] = this.cursor ?? "";
      this.$emit("turn", forwards ? this.next : (sessionStorage[before(this.cursor)] ?? ""));
      if (this.$el.getBoundingClientRect().top < 0) this.$el.scrollIntoView();
    },
    searchSoon() {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => {
        this.sent.push(this.typed.trim());
        this.$emit("search", this.typed.trim());
      }, 200);
    },
  },
  template: `
    <div class="table">
      <div class="table-tools cluster">
        <label v-if="searchable" class="search">
          <q-icon name="o_search" />
          <input class="plain-input" type="search" placeholder="Search" :aria-label="'Search ' + label.toLowerCase()"
                 v-model="typed" @input="searchSoon">
        </label>
        <slot />
        <div v-if="selected?.length" class="cluster push-right">
          <span class="muted">{{ selected.length }} selected</span>
          <button v-for="action in bulk" :key="action.index" type="button" class="btn" :class="{ 'text-bad': action.danger }"
                  @click="$emit('act', action.index, null)">{{ action.label }}</button>
          <button type="button" class="btn btn-quiet" @click="$emit('choose', selected, false)">Clear</button>
        </div>
      </div>
      <div v-if="problem" class="notice tone-bad" role="alert">
        {{ problem }} <button type="button" class="btn" @click="$emit('retry')">Try again</button>
      </div>
      <div v-if="rows?.length" class="table-scroll">
        <table :aria-label="label">
          <thead><tr>
            <th v-if="selectable" class="table-pick">
              <input type="checkbox" aria-label="Select all" :checked="allSelected"
                     @change="$emit('choose', rows.map((row) => row.key), $event.target.checked)">
            </th>
            <th v-for="column in columns" scope="col" :class="{ numeric: column.numeric }" :style="{ width: column.width }">{{ column.label }}</th>
            <th v-if="hasActions" class="table-menu" aria-label="Actions" />
          </tr></thead>
          <tbody>
            <tr v-for="row in rows" :key="row.key" :class="{ picked: selected.includes(row.key) }">
              <td v-if="selectable" class="table-pick">
                <input type="checkbox" :aria-label="'Select ' + (row.cells[0].text || row.key)" :checked="selected.includes(row.key)"
                       @change="$emit('choose', [row.key], $event.target.checked)">
              </td>
              <td v-for="(column, index) in columns" :class="{ numeric: column.numeric, wraps: column.wraps }"><shed-value :value="row.cells[index]" /></td>
              <td v-if="hasActions" class="table-menu">
                <button v-if="row.actions.length" type="button" class="btn btn-quiet btn-square" aria-haspopup="menu"
                        :aria-label="'Actions for ' + (row.cells[0].text || row.key)">
                  <q-icon name="o_more_horiz" />
                  <q-menu role="menu" anchor="bottom right" self="top right" auto-close :transition-duration="0">
                    <q-item v-for="action in row.actions" :key="action.index" clickable role="menuitem"
                            :class="{ 'text-bad': action.danger }" @click="$emit('act', action.index, row.key)">{{ action.label }}</q-item>
                  </q-menu>
                </button>
              </td>
            </tr>
          </tbody>
        </table>
      </div>
      <div v-else-if="rows" class="empty">
        <q-icon :name="narrowed ? 'o_search_off' : 'o_inbox'" />
        <h2>{{ narrowed ? "Nothing matches" : empty[0] }}</h2>
        <div class="muted">{{ narrowed ? "Try other words, or fewer filters." : empty[1] }}</div>
      </div>
      <div v-else-if="!problem" class="skeleton" role="status" aria-label="Loading"><div /><div /><div /></div>
      <div v-if="cursor || next" class="table-pages cluster">
        <button type="button" class="btn" :disabled="!cursor" @click="turn(false)">Previous</button>
        <button type="button" class="btn" :disabled="!next" @click="turn(true)">Next</button>
      </div>
    </div>`,
};
