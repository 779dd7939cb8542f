import { useLayoutEffect, useRef } from "preact/hooks";
import type { ViewState } from "../shared/messages";
import { PermissionCard } from "./PermissionCard";
import { QuestionCard } from "./QuestionCard";
import { TurnView } from "./TurnView";
import { useTurns } from "./useTurns";
import { RecoveryButtons, Icon } from "./widgets";

const SCROLL_THRESHOLD_PX = 40;

/** Follows new content unless the user scrolls up. A change of `sentCount` resumes following. */
export function TranscriptView({ state, sentCount }: { state: ViewState; sentCount: number }) {
  const [{ generation, transcript, firstIndex }, showEarlier] = useTurns();
  const { turns } = transcript;
  const scroller = useRef<HTMLElement>(null);
  const position = useRef({ isFollowing: true, top: 0, fromEnd: 0 });

  useLayoutEffect(() => {
    position.current.isFollowing = true;
  }, [generation, sentCount]);
  useLayoutEffect(() => {
    scroller.current!.scrollTop = scroller.current!.scrollHeight - position.current.fromEnd;
  }, [firstIndex]);
  useLayoutEffect(() => {
    const followContent = () => {
      if (position.current.isFollowing)
        scroller.current!.scrollTop = scroller.current!.scrollHeight;
    };
    followContent();
    window.addEventListener("resize", followContent);
    return () => window.removeEventListener("resize", followContent);
  });

  function onScroll(): void {
    const { scrollTop: top, scrollHeight, clientHeight } = scroller.current!;
    const fromEnd = scrollHeight - top;
    // Content appended between a programmatic scroll and its event is not a user scroll.
    const isFollowing =
      fromEnd - clientHeight < SCROLL_THRESHOLD_PX ||
      (position.current.isFollowing && top >= position.current.top);
    position.current = { isFollowing, top, fromEnd };
    if (top < SCROLL_THRESHOLD_PX && firstIndex && !isFollowing) showEarlier();
  }

  // Requests are shown one at a time, so that a response never moves another card's buttons.
  const [request] = state.permissionRequests;
  const [question] = state.questions;
  const isBusy = state.status === "working" || state.status === "connecting";
  return (
    <main ref={scroller} onScroll={onScroll} tabIndex={0} aria-label="Conversation">
      {firstIndex > 0 && (
        <button class="link show-earlier" onClick={showEarlier}>
          Show earlier turns ({firstIndex})
        </button>
      )}
      {!turns.length && !state.errorHint && <Welcome agentTitle={state.agent.title} />}
      <div key={generation} role="log" aria-busy={isBusy}>
        {turns.slice(firstIndex).map((turn, index) => (
          <TurnView
            key={turn.start?.turnId ?? firstIndex + index}
            turn={turn}
            isLast={firstIndex + index === turns.length - 1}
          />
        ))}
      </div>
      {request && (
        <PermissionCard
          key={request.id}
          request={request}
          agentTitle={state.agent.title}
          remainingCount={state.permissionRequests.length - 1}
          isInView={position.current.isFollowing}
        />
      )}
      {question && (
        <QuestionCard
          key={question.id}
          question={question}
          agentTitle={state.agent.title}
          isInView={!request && position.current.isFollowing}
        />
      )}
      {state.errorHint && (
        <div class="notice warning" role="alert">
          {state.errorHint.message}
          {state.errorHint.details && (
            <details>
              <summary class="link">Show output</summary>
              <pre class="output" tabIndex={0}>
                {state.errorHint.details}
              </pre>
            </details>
          )}
          <div class="buttons">
            <RecoveryButtons actions={state.errorHint.actions} />
          </div>
        </div>
      )}
      <p class="row muted" role="status">
        {isBusy && <Icon name="loading" />}
        {isBusy &&
          (state.progress ??
            (state.status === "working" ? "Working…" : `Starting ${state.agent.title}…`))}
      </p>
    </main>
  );
}

function Welcome({ agentTitle }: { agentTitle: string }) {
  return (
    <div class="welcome">
      <Icon name="sparkle" />
      <h2>Ask {agentTitle}</h2>
      <p class="muted">
        Type <kbd>@</kbd> to attach files or problems, and <kbd>/</kbd> for commands.
      </p>
    </div>
  );
}
