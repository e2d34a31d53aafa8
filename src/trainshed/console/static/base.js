// What every page needs in the browser: the theme, the address, toasts, and drafts that outlast a reload or Back.
// The other scripts add Vue components to `shed.components`.
const shed = { prefix: document.currentScript.dataset.prefix, components: {} };

{
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const applyTheme = () => {
    const choice = localStorage.shedTheme ?? "system";
    const isDark = choice === "dark" || (choice === "system" && systemIsDark.matches);
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    window.Quasar?.Dark.set(isDark);
    dispatchEvent(new Event("shed-theme"));
  };
  systemIsDark.addEventListener("change", applyTheme);
  applyTheme();

  shed.components["shed-theme"] = {
    data: () => ({ chosen: localStorage.shedTheme ?? "system" }),
    methods: {
      choose(choice) {
        localStorage.shedTheme = this.chosen = choice;
        applyTheme();
      },
    },
    template: `
      <div class="segments" role="group" aria-label="Theme">
        <button v-for="label in ['System', 'Light', 'Dark']" type="button" :aria-pressed="chosen === label.toLowerCase()"
                @click="choose(label.toLowerCase())">{{ label }}</button>
      </div>`,
  };

  if (location.pathname === `${shed.prefix}/sign-in`) sessionStorage.clear(); // the next user may be another
  const draftsKey = () => `shedDrafts ${location.pathname}${location.search}`;
  const hasReturned = ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type);
  const drafts = JSON.parse((hasReturned && sessionStorage[draftsKey()]) || "{}");
  shed.keep = (form, name, value) => ((drafts[form] ??= {})[name] = value);
  const saveDrafts = () => (sessionStorage[draftsKey()] = JSON.stringify(drafts));
  // The server does not hear what is typed while it is away.
  shed.keepTyped = (control, value) => {
    const field = control.closest("[data-keep]");
    if (field) shed.keep(field.dataset.keep, field.dataset.field, value);
  };
  const keepText = ({ target }) => {
    if (target.matches(".q-field__native") && !target.closest(".q-select")) shed.keepTyped(target, target.value);
  };

  shed.start = (app) => {
    for (const [tag, component] of Object.entries(shed.components)) app.component(tag, component);
    applyTheme();
    addEventListener("popstate", () => emitEvent("shed_back", location.search.slice(1)));
    addEventListener("input", keepText);
    addEventListener("pagehide", saveDrafts);
    addEventListener("pageshow", (event) => event.persisted && location.reload());
    document.addEventListener("visibilitychange", () => emitEvent("shed_sight", !document.hidden));
    setTimeout(() => emitEvent("shed_drafts", JSON.stringify(drafts)));
  };
}

shed.setQuery = (values, replace) => {
  const query = new URLSearchParams(values).toString();
  history[replace ? "replaceState" : "pushState"](null, "", location.pathname + (query && `?${query}`));
};

// Links take their tenant and project from this page's address, and can be clicked before the socket has told it.
shed.components["shed-address"] = {
  props: ["address"],
  mounted() {
    shed.setQuery(this.address.split("?")[1], true);
  },
  render: () => null,
};

// Quasar's menus know only Tab.
addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const items = [...(event.target.closest?.(".q-menu")?.querySelectorAll("[role=menuitem], button") ?? [])];
  if (!step || !items.length) return;
  event.preventDefault();
  const at = items.indexOf(event.target);
  items.at(at < 0 ? Math.min(step, 0) : (at + step) % items.length).focus();
});

shed.signOut = () => {
  const form = Object.assign(document.createElement("form"), { method: "post", action: `${shed.prefix}/sign-out` });
  document.body.appendChild(form).submit();
};

shed.download = (path) => Object.assign(document.createElement("a"), { href: shed.prefix + path, download: "" }).click();

shed.toast = (message, isError) =>
  Quasar.Notify.create({
    message,
    position: "bottom-right",
    classes: `toast tone-${isError ? "bad" : "good"}`,
    timeout: isError ? 15000 : 4000,
    multiLine: false,
    actions: [{ icon: "o_close", "aria-label": "Dismiss", dense: true, size: "sm" }],
  });

// Browsers give the clipboard only to encrypted pages and to loopback.
shed.copy = (text) => Quasar.copyToClipboard(text);

shed.isInUse = (id) => {
  const place = getHtmlElement(id);
  const selection = getSelection();
  if (!place) return false;
  if (!selection.isCollapsed && selection.containsNode(place, true)) return true;
  return Boolean(place.querySelector(":focus-visible, :active, [aria-expanded=true]"));
};

shed.submit = (input) => {
  let around = input;
  while (around && !around.querySelector("[data-submit]")) around = around.parentElement;
  around?.querySelector("[data-submit]").click();
};

shed.focusField = (id) => {
  const field = getHtmlElement(id);
  for (let fold = field?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  field?.scrollIntoView({ block: "nearest" });
  field?.querySelector("input, textarea, select, [tabindex='0']")?.focus();
};
