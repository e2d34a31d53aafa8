// A model card, from tags that card.py has chosen, and the conveniences of a chat.
{
  const node = (part) => {
    if (typeof part === "string") return part;
    const [tag, ...children] = part;
    return tag === "shed-code" ? Vue.h(shed.components[tag], { text: children[0] }) : Vue.h(tag, children.map(node));
  };
  shed.components["shed-prose"] = {
    props: ["json"],
    render() {
      return Vue.h("div", { class: "prose" }, JSON.parse(this.json).map(node));
    },
  };
}

shed.sendOnEnter = (event) => {
  if (event.shiftKey || event.isComposing) return;
  event.preventDefault();
  shed.submit(event.target);
};

// The list is anchored at its end, so from here on it follows the answers as they grow.
shed.scrollToEnd = (id) => getHtmlElement(id)?.parentElement.scrollTo(0, 0);
