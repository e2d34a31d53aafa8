// Each file is the whole body of a request, so the console can stream it to its place.
shed.components["shed-upload"] = {
  props: ["label", "accept", "folder", "url", "limit"],
  emits: ["ready"],
  data: () => ({ name: "", share: null, problem: "" }),
  methods: {
    async choose({ target }) {
      const files = [...target.files];
      target.value = ""; // or choosing the same file again, mended, would go unnoticed
      if (!files.length) return;
      const total = files.reduce((sum, file) => sum + file.size, 0);
      const batch = createRandomUUID();
      const path = (file) => file.webkitRelativePath || file.name;
      Object.assign(this, { name: path(files[0]).split("/")[0], share: 0, problem: "" });
      try {
        if (total > this.limit) throw new Error(`It is larger than the ${Math.round(this.limit / 2 ** 20)} MiB that the server takes.`);
        let done = 0;
        for (const file of files) {
          await this.put(file, { batch, name: path(file) }, (bytes) => (this.share = (done + bytes) / (total || 1)));
          done += file.size;
        }
        this.$emit("ready");
      } catch (error) {
        Object.assign(this, { name: "", problem: error.message });
      }
      this.share = null;
    },
    put(file, query, onProgress) {
      return new Promise((resolve, reject) => {
        const request = new XMLHttpRequest(); // fetch tells no progress
        request.upload.onprogress = (event) => onProgress(event.loaded);
        request.onloadend = () =>
          request.status === 204 ? resolve() : reject(new Error(request.responseText.slice(0, 300) || "The upload broke off. Try again."));
        request.open("PUT", `${shed.prefix}${this.url}?${new URLSearchParams(query)}`);
        request.send(file);
      });
    },
  },
  template: `
    <div class="field">
      <label class="drop">
        <input type="file" :aria-label="label" :accept="accept" :webkitdirectory="folder" :disabled="share !== null" @change="choose">
        <q-icon :name="name && share === null ? 'o_task' : 'o_upload_file'" />
        <span class="strong clip">{{ name || label }}</span>
        <shed-value v-if="share !== null" :value="{ kind: 'bar', share, tone: 'info' }" />
        <span v-else class="muted small">{{ name ? "Uploaded. Click to choose another." : "Drop it here, or click to choose." }}</span>
      </label>
      <div class="field-error" role="alert">{{ problem }}</div>
    </div>`,
};
