// Values, facts, code and tabs. Vue's {{ }} makes text of whatever it is given.
{
  const STEPS = [[86400, "day", "days"], [3600, "h", "h"], [60, "min", "min"]];
  const relative = (time, now) => {
    const seconds = (now - time) / 1000;
    if (Math.abs(seconds) >= 7 * 86400) return time.toLocaleDateString("en", { dateStyle: "medium" });
    const step = STEPS.find(([length]) => Math.abs(seconds) >= length);
    if (!step) return "just now";
    const count = Math[seconds > 0 ? "floor" : "round"](Math.abs(seconds) / step[0]);
    const amount = `${count} ${step[count === 1 ? 1 : 2]}`;
    return seconds > 0 ? `${amount} ago` : `in ${amount}`;
  };
  let clock;
  const now = () => {
    if (!clock) {
      clock = Vue.ref(0);
      setInterval(() => clock.value++, 20000);
    }
    void clock.value; // makes whoever asked draw again
    return Date.now();
  };

  shed.components["shed-value"] = {
    props: ["value"],
    computed: {
      href() {
        return shed.prefix + this.value.to;
      },
      time() {
        const time = new Date(this.value.time);
        return { full: time.toLocaleString([], { dateStyle: "medium", timeStyle: "long" }), short: relative(time, now()) };
      },
      percent() {
        const { share } = this.value;
        return share >= 1 ? 100 : Math.min(Math.round(100 * Math.max(share, 0)), 99);
      },
    },
    template: `
      <span v-if="value.kind === 'badge'" class="badge" :class="'tone-' + value.tone">{{ value.text }}</span>
      <time v-else-if="value.kind === 'time'" :datetime="value.time" :title="time.full">{{ time.short }}</time>
      <span v-else-if="value.kind === 'bar'" class="bar" :class="'tone-' + value.tone">
        <span role="progressbar" :aria-valuenow="percent" :aria-label="value.text"><span :style="{ width: percent + '%' }" /></span>
        <template v-if="value.text">{{ value.text }}</template><data v-else :value="percent">{{ percent }}%</data>
      </span>
      <span v-else-if="value.items?.length" class="values"><shed-value v-for="item in value.items" :value="item" /></span>
      <span v-else-if="!value.text" class="faint">–</span>
      <span v-else class="value" :class="{ mono: value.mono }" :title="value.text.length > 24 ? value.text : null">
        <a v-if="value.to" :href="href">{{ value.text }}</a><template v-else>{{ value.text }}</template>
        <span v-if="value.note" class="value-note">{{ value.note }}</span>
      </span>`,
  };

  shed.components["shed-facts"] = {
    props: ["facts"],
    template: `
      <dl class="facts">
        <template v-for="[label, value] in facts" :key="label"><dt>{{ label }}</dt><dd><shed-value :value="value" /></dd></template>
      </dl>`,
  };

  shed.components["shed-code"] = {
    props: ["text"],
    data: () => ({ copied: false }),
    methods: {
      async copy() {
        await shed.copy(this.text);
        this.copied = true;
        setTimeout(() => (this.copied = false), 1500);
      },
    },
    template: `
      <div class="code">
        <pre>{{ text }}</pre>
        <button type="button" class="btn btn-quiet btn-square" :aria-label="copied ? 'Copied' : 'Copy'" title="Copy" @click="copy">
          <q-icon :name="copied ? 'o_check' : 'o_content_copy'" />
        </button>
      </div>`,
  };

  shed.components["shed-tabs"] = {
    props: ["tabs", "chosen"],
    emits: ["choose"],
    template: `
      <div class="tabs" role="tablist">
        <button v-for="[key, label] in tabs" :key="key" type="button" role="tab" :aria-selected="key === chosen"
                :tabindex="key === chosen ? 0 : -1" @click="$emit('choose', key)"
                @keydown.left="$event.target.previousElementSibling?.focus()"
                @keydown.right="$event.target.nextElementSibling?.focus()">{{ label }}</button>
      </div>`,
  };
}
