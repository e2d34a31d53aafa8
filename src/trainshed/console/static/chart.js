// ECharts with the console's tokens. Tests read a chart with `element.chart.getOption()`.
{
  const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const short = (value) => String(Number(value.toPrecision(4)));
  const UNITS = {
    number: (value) => (value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6) ? Number(short(value)).toExponential() : String(Number(value.toPrecision(6)))),
    percent: (value) => `${short(value)}%`,
    seconds: (value) => (value >= 3600 ? `${short(value / 3600)} h` : value >= 60 ? `${short(value / 60)} min` : `${short(value)} s`),
    bytes(value) {
      const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
      return `${Number((value / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
    },
  };

  const theme = () => {
    const [text, muted, line] = ["--text", "--muted", "--line"].map(token);
    const axis = {
      axisLine: { lineStyle: { color: token("--line-strong") } },
      axisTick: { show: false },
      axisLabel: { color: muted, fontSize: 11, hideOverlap: true },
      nameTextStyle: { color: muted },
      splitLine: { lineStyle: { color: line } },
    };
    return {
      color: [1, 2, 3, 4, 5, 6, 7, 8].map((number) => token(`--series-${number}`)),
      textStyle: { fontFamily: token("--sans"), color: text },
      grid: { left: 4, right: 12, top: 32, bottom: 4, outerBoundsMode: "same", outerBoundsContain: "all" },
      legend: { top: 0, left: 0, bottom: "auto", icon: "roundRect", itemWidth: 12, itemHeight: 4, textStyle: { color: muted },
                inactiveColor: token("--line-strong"), pageTextStyle: { color: muted } },
      tooltip: { backgroundColor: token("--raised"), borderColor: token("--line-strong"), textStyle: { color: text, fontSize: 12 } },
      dataZoom: { borderColor: line, textStyle: { color: muted } },
      visualMap: { textStyle: { color: muted } },
      line: { showSymbol: false, lineStyle: { width: 1.75 } },
      categoryAxis: axis, valueAxis: axis, logAxis: axis, timeAxis: axis,
    };
  };

  const read = (json) => {
    const options = JSON.parse(json, (key, value) =>
      typeof value === "string" && key !== "name" && /^var\(--[\w-]+\)$/.test(value) ? token(value.slice(4, -1)) : value);
    for (const axis of [options.xAxis, options.yAxis].flat()) {
      if (Object.hasOwn(UNITS, axis?.unit)) axis.axisLabel = { ...axis.axisLabel, formatter: UNITS[axis.unit] };
    }
    const format = [options.yAxis].flat()[0]?.axisLabel?.formatter;
    const valueFormatter = (value) =>
      typeof value !== "number" ? String(value ?? "–") : typeof format === "function" ? format(value) : Number.isInteger(value) ? String(value) : short(value);
    const tooltip = { trigger: "axis", confine: true, valueFormatter, ...options.tooltip, renderMode: "richText" };
    return { animation: false, ...options, tooltip };
  };

  shed.components["shed-chart"] = {
    props: ["options"],
    emits: ["pick"],
    template: `<div class="chart" />`,
    async mounted() {
      const { echarts } = await import("nicegui-echart");
      if (this.isGone) return;
      this.create = () => {
        this.$el.chart?.dispose();
        this.$el.chart = echarts.init(this.$el, theme());
        this.$el.chart.on("click", ({ seriesName, name, dataIndex, value }) => this.$emit("pick", { seriesName, name, dataIndex, value }));
        this.draw();
      };
      this.create();
      addEventListener("shed-theme", this.create);
      this.observer = new ResizeObserver(() => this.$el.chart.resize());
      this.observer.observe(this.$el);
    },
    beforeUnmount() {
      this.isGone = true;
      removeEventListener("shed-theme", this.create);
      this.observer?.disconnect();
      this.$el.chart?.dispose();
    },
    watch: { options: "draw" },
    methods: {
      draw() {
        this.$el.chart?.setOption(read(this.options), { replaceMerge: ["series"] });
      },
    },
  };
}
