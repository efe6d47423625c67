// Where the data comes from. A report reads what is packed into it; the live view asks its server.

const TIMEOUT_MS = 30_000;

async function reportSource(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { overview, details } = await new Response(unpacked).json();
  const all = overview.streams;
  return {
    async overview({ find, sort, offset, limit }) {
      const found = all.filter((row) => row.stream.toLowerCase().includes(find.toLowerCase()));
      const streams = sorted(found, sort).slice(offset, offset + limit);
      return { ...overview, streams, stream_count: found.length, left_out: overview.stream_count - all.length };
    },
    async stream({ name }) {
      const found = details[all.findIndex((row) => row.stream === name)];
      return { series: [], alerts: [], ...found, known: Boolean(found) };
    },
  };
}

function liveSource() {
  // A proxy may serve the page under any path, with or without a closing slash.
  const folder = location.origin + location.pathname.replace(/\/?$/, "/");
  const asking = (path) => async (query) => {
    const options = { signal: AbortSignal.timeout(TIMEOUT_MS) };
    const response = await fetch(`${folder}api/${path}?${new URLSearchParams(query)}`, options);
    if (!response.ok) throw new Error(response.statusText, { cause: response.status });
    return response.json();
  };
  return { live: true, overview: asking("overview"), stream: asking("stream") };
}

// The latest answer to one kind of question, and how fresh it is.
class Feed {
  constructor(ask, onAnswer) {
    Object.assign(this, { ask, onAnswer, turn: 0 });
  }

  async load(query, again) {
    const key = JSON.stringify(query);
    if (key === this.key && !again) return;
    const [turn, askedAt] = [++this.turn, Date.now()];
    Object.assign(this, { key, waitingSince: this.waitingSince ?? askedAt });
    const outcome = await this.ask(query).then(
      (answer) => ({ answer, query, answeredAt: Date.now(), waitingSince: null, error: null }),
      (error) => ({ error }),
    );
    if (turn !== this.turn) return;
    Object.assign(this, outcome);
    this.onAnswer();
  }
}
