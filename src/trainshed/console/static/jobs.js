// A page of a log, zooming a chart by dragging, and the frame around a terminal.
shed.components["shed-log"] = {
  props: ["asked", "page", "find", "searching", "mark", "following", "live"],
  emits: ["turn", "open"],
  data: () => ({ shown: { lines: [], total: 0 }, isHeld: false, copied: false }),
  computed: {
    summary() {
      const { lines, total, next } = this.shown;
      const count = (number) => number.toLocaleString("en");
      if (!this.find) return lines.length ? `Lines ${count(lines[0][0])} to ${count(lines.at(-1)[0])} of ${count(total)}` : "";
      const found = `${count(lines.length)} matching line${lines.length === 1 ? "" : "s"}`;
      if (this.searching) return `Searching at line ${count(next)} of ${count(total)}: ${found}`;
      return next ? `${found}, and more follow` : found;
    },
  },
  watch: {
    page() {
      this.take();
    },
    asked(now, before) {
      if (String(now) !== String(before)) this.take(true);
    },
  },
  mounted() {
    if (this.page) this.take(true);
  },
  methods: {
    // New lines would move what the user has scrolled to, or selected.
    async take(isNew = false) {
      const view = this.$refs.view;
      const selection = getSelection();
      const isRead = !this.isAtEnd() || (!selection.isCollapsed && view.contains(selection.anchorNode));
      if ((this.isHeld = !isNew && this.following && isRead)) return;
      this.shown = this.page;
      await this.$nextTick();
      if (this.following) view.scrollTop = view.scrollHeight;
      else if (isNew) view.scrollTop = 0;
    },
    isAtEnd() {
      const view = this.$refs.view;
      return view.scrollHeight - view.scrollTop - view.clientHeight < 24;
    },
    toEnd() {
      if (this.following) this.take(true);
      else this.$emit("turn", "end");
    },
    pieces(line) {
      // Not by the place in the line's lower case, which can be longer than the line.
      const at = line.search(new RegExp(this.find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
      return at < 0 ? [line] : [line.slice(0, at), line.substr(at, this.find.length), line.slice(at + this.find.length)];
    },
    async copy() {
      await shed.copy(this.shown.lines.map(([, line]) => line).join("\n"));
      this.copied = true;
      setTimeout(() => (this.copied = false), 1500);
    },
  },
  template: `
    <div class="card log">
      <div class="cluster log-tools">
        <span v-if="live && following" class="badge" :class="isHeld ? 'tone-warn' : 'tone-info'">{{ isHeld ? "Paused" : "Live" }}</span>
        <span class="muted">{{ summary }}</span>
        <button type="button" class="btn btn-quiet push-right" :disabled="shown.first <= 1" @click="$emit('turn', 'start')">Beginning</button>
        <button v-if="!find" type="button" class="btn btn-quiet" :disabled="shown.first <= 1" @click="$emit('turn', 'earlier')">Earlier</button>
        <button type="button" class="btn btn-quiet" :disabled="!shown.next || searching" @click="$emit('turn', 'later')">Later</button>
        <button v-if="!find" type="button" class="btn btn-quiet" @click="toEnd">End</button>
        <button type="button" class="btn btn-quiet" @click="copy"><q-icon :name="copied ? 'o_check' : 'o_content_copy'" />Copy</button>
      </div>
      <div ref="view" class="log-lines mono" role="log" aria-live="off" aria-label="Log" :style="{ '--digits': String(shown.total).length }"
           tabindex="0" @scroll="isHeld && isAtEnd() && take()">
        <div v-for="[number, line] in shown.lines" :key="number" :class="{ marked: number === mark }">
          <button type="button" :data-number="number" :tabindex="find ? 0 : -1" :aria-label="'Go to line ' + number" @click="$emit('open', number)" />
          <span v-if="find"><component v-for="(piece, index) in pieces(line)" :is="index === 1 ? 'mark' : 'span'">{{ piece }}</component></span>
          <span v-else>{{ line }}</span>
        </div>
        <p v-if="!shown.lines.length && !searching" class="muted">{{ find ? "No line holds that." : shown.total ? "The log ends before this line." : "Nothing has been printed." }}</p>
      </div>
    </div>`,
};

shed.components["shed-zoom"] = {
  emits: ["zoom"],
  data: () => ({ from: null, to: null }),
  methods: {
    across(event) {
      return event.clientX - this.$el.getBoundingClientRect().left;
    },
    press(event) {
      if (event.button !== 0) return;
      this.from = this.to = this.across(event);
      addEventListener("pointerup", this.release, { once: true });
    },
    release() {
      const ends = [this.from, this.to].sort((a, b) => a - b);
      const { chart } = this.$el.querySelector(".chart");
      this.from = null;
      if (ends[1] - ends[0] < 8 || !chart) return;
      const [first, last] = ends.map((x) => chart.convertFromPixel({ xAxisIndex: 0 }, x));
      if (first < last) this.$emit("zoom", Math.floor(first), Math.ceil(last));
    },
  },
  template: `
    <div class="zoom" @pointerdown="press" @pointermove="from !== null && (to = across($event))">
      <slot />
      <div v-if="from !== null && to !== from" class="zoom-band" :style="{ left: Math.min(from, to) + 'px', width: Math.abs(to - from) + 'px' }" />
    </div>`,
};

shed.components["shed-terminal"] = {
  props: ["screen"],
  emits: ["ready"],
  mounted() {
    // The screen's own script and styles arrive after this frame has been drawn.
    this.timer = setInterval(() => {
      const screen = getElement(this.screen);
      if (!screen?.terminal?.element || getComputedStyle(screen.terminal.element).position !== "relative") return;
      clearInterval(this.timer);
      screen.fit();
      screen.terminal.focus();
      this.observer = new ResizeObserver(() => screen.fit());
      this.observer.observe(this.$el);
      this.$emit("ready", screen.terminal.rows, screen.terminal.cols);
    }, 30);
  },
  beforeUnmount() {
    clearInterval(this.timer);
    this.observer?.disconnect();
  },
  methods: {
    leave(event) {
      event.stopPropagation();
      document.querySelector("[role=tab][aria-selected=true]").focus();
    },
  },
  template: `<div class="terminal-frame" @keydown.shift.esc.capture="leave"><slot /></div>`,
};
