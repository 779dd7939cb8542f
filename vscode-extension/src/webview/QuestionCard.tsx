import type * as acp from "@agentclientprotocol/sdk";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Question } from "../shared/messages";
import { postToHost } from "./host";
import { getPromptInput, isPromptInputIdle } from "./promptInput";
import { Icon, ignoreRepeatedClick } from "./widgets";

/** The union of the fields of ACP's property schemas. */
interface Property {
  type: string;
  title?: string;
  description?: string;
  default?: acp.ElicitationContentValue;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  enum?: string[];
  oneOf?: acp.EnumOption[];
  items?: { enum?: string[]; anyOf?: acp.EnumOption[] };
}

/** Shows an elicitation as a form. Key it by `question.id`, because its fields are uncontrolled. */
export function QuestionCard(props: { question: Question; agentTitle: string; isInView: boolean }) {
  const { question, agentTitle, isInView } = props;
  const { id, message, schema } = question;
  const form = useRef<HTMLFormElement>(null);
  const properties = Object.entries(schema.properties ?? {}) as [string, Property][];

  useLayoutEffect(() => {
    const element = form.current!;
    if (isInView && isPromptInputIdle())
      element.querySelector("input")?.focus({ preventScroll: true });
    return () => {
      if (document.hasFocus() && element.contains(document.activeElement))
        getPromptInput()?.focus();
    };
  }, []);

  function handleSubmit(event: Event): void {
    event.preventDefault();
    const data = new FormData(form.current!);
    const entries = properties.flatMap(([name, property]) => {
      const value = parseValue(property, data.getAll(name) as string[]);
      return value === undefined ? [] : [[name, value] as const];
    });
    // An Enter that was meant for the prompt input must not submit an empty form.
    if (entries.length || !properties.length)
      postToHost("respondToQuestion", id, {
        action: "accept",
        content: Object.fromEntries(entries),
      });
  }

  return (
    <form
      ref={form}
      class="card question"
      aria-label={`${agentTitle} asks a question`}
      onSubmit={handleSubmit}
    >
      <div class="row">
        <Icon name="question" />
        <strong>{message}</strong>
      </div>
      {properties.map(([name, property]) => (
        <Field
          name={name}
          property={property}
          message={message}
          isRequired={schema.required?.includes(name) ?? false}
        />
      ))}
      <div class="buttons">
        <button class="primary">Submit</button>
        <button
          type="button"
          class="secondary"
          onClick={ignoreRepeatedClick(() =>
            postToHost("respondToQuestion", id, { action: "decline" }),
          )}
        >
          Skip
        </button>
      </div>
    </form>
  );
}

function Field(props: { name: string; property: Property; message: string; isRequired: boolean }) {
  const { name, property, message, isRequired } = props;
  const { type, title = name, description } = property;
  const label = description && description !== message ? description : title;
  const choices = getChoices(property);
  if (choices) {
    return (
      <fieldset>
        <legend>{label}</legend>
        {choices.map((choice) => (
          <label class="choice">
            <input
              type={type === "array" ? "checkbox" : "radio"}
              name={name}
              value={choice.const}
              required={isRequired && type !== "array"}
              defaultChecked={[property.default].flat().includes(choice.const)}
            />
            <span>
              {choice.title} <span class="muted">{choice.description}</span>
            </span>
          </label>
        ))}
      </fieldset>
    );
  }
  if (type === "boolean") {
    return (
      <label class="choice">
        <input type="checkbox" name={name} defaultChecked={property.default === true} />
        {label}
      </label>
    );
  }
  const attributes = {
    class: "field",
    name,
    required: isRequired,
    defaultValue: property.default?.toString(),
  };
  return (
    <label>
      {description && <span class="legend">{label}</span>}
      {type === "string" ? (
        <input
          type="text"
          {...attributes}
          aria-label={label}
          placeholder={description ? undefined : title}
          minLength={property.minLength}
          maxLength={property.maxLength}
        />
      ) : (
        <input
          type="number"
          {...attributes}
          aria-label={label}
          placeholder={description ? undefined : title}
          min={property.minimum}
          max={property.maximum}
          step={type === "integer" ? 1 : "any"}
        />
      )}
    </label>
  );
}

function getChoices({ oneOf, items, ...property }: Property): acp.EnumOption[] | undefined {
  const values = property.enum ?? items?.enum;
  return oneOf ?? items?.anyOf ?? values?.map((value) => ({ const: value, title: value }));
}

/** Returns undefined for a field that was left empty. */
function parseValue({ type }: Property, values: string[]): acp.ElicitationContentValue | undefined {
  if (type === "boolean") return values.length > 0;
  const [first] = values;
  if (!first?.trim()) return undefined;
  if (type === "array") return values;
  return type === "string" ? first : Number(first);
}
