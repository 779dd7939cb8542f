import { useRef, useState } from "preact/hooks";
import { EMPTY_TRANSCRIPT, reduceTranscript, type Transcript } from "../shared/transcript";
import { useHostMessages } from "./host";

const TURNS_PER_PAGE = 20;

interface TranscriptPage {
  /** Incremented on each reset, so that no component is reused. */
  generation: number;
  transcript: Transcript;
  firstIndex: number;
}

/** Returns the transcript, throttling renders to 20% of wall time to keep input responsive. */
export function useTurns(): [TranscriptPage, () => void] {
  const latest = useRef<TranscriptPage>({
    generation: 0,
    transcript: EMPTY_TRANSCRIPT,
    firstIndex: 0,
  });
  const [page, setPage] = useState(latest.current);
  const throttle = useRef({ isThrottled: false, isPending: false });

  function renderLatest(): void {
    const startTime = performance.now();
    throttle.current = { isThrottled: true, isPending: false };
    setPage(latest.current);
    setTimeout(() => setTimeout(endThrottle, 4 * (performance.now() - startTime)));
  }

  function endThrottle(): void {
    throttle.current.isThrottled = false;
    if (throttle.current.isPending) renderLatest();
  }

  useHostMessages((message) => {
    if (message.type === "reset") {
      const { transcript } = message;
      const firstIndex = getLastPageIndex(transcript);
      setPage(
        (latest.current = { generation: latest.current.generation + 1, transcript, firstIndex }),
      );
    } else if (message.type === "events") {
      const transcript = reduceTranscript(latest.current.transcript, message.events);
      // A rewind can remove all the turns that were shown.
      const firstIndex = Math.min(latest.current.firstIndex, getLastPageIndex(transcript));
      latest.current = { ...latest.current, transcript, firstIndex };
      if (throttle.current.isThrottled) throttle.current.isPending = true;
      else renderLatest();
    }
  });

  function showEarlier(): void {
    const firstIndex = Math.max(latest.current.firstIndex - TURNS_PER_PAGE, 0);
    setPage((latest.current = { ...latest.current, firstIndex }));
  }

  return [page, showEarlier];
}

function getLastPageIndex({ turns }: Transcript): number {
  return Math.max(turns.length - TURNS_PER_PAGE, 0);
}
