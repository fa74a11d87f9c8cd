// The API reference, drawn from openapi.json.

import { byId, element } from "./dom.js";

const spec = await (await fetch("openapi.json")).json();

/** Text in which `backticks` mark code. */
const prose = (text = "") =>
  text.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part));

const joined = (lists) => lists.flatMap((parts, i) => (i ? [" | ", ...parts] : parts));

function typeOf(schema = {}) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return [element("a", { href: `#${name}` }, name)];
  }
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf));
  if (schema.enum) return joined(schema.enum.map((value) => [value]));
  if (schema.type === "array") return ["list of ", ...typeOf(schema.items)];
  return [schema.format === "binary" ? "file" : (schema.type ?? "")];
}

function table(title, rows) {
  if (!rows.length) return [];
  const row = (cells) => element("tr", {}, ...cells.map((parts) => element("td", {}, ...parts)));
  return [title && element("h4", {}, title), element("table", {}, ...rows.map(row))];
}

const fieldRows = (schema) =>
  Object.entries(schema?.properties ?? {}).map(([name, field]) => [
    [name],
    typeOf(field),
    prose(field.description),
  ]);

function operation(path, method, { description, parameters = [], requestBody, responses }) {
  const form = requestBody?.content["multipart/form-data"]?.schema;
  const body = requestBody?.content["application/json"]?.schema;
  const verb = method.toUpperCase();
  const options = form ? "-F file=@clip.mp4 " : verb === "GET" ? "" : `-X ${verb} ${body ? "--json @body.json " : ""}`;
  const url = new URL(".", location) + path.slice(1).replace(/\{\w+\}/, "$ID");
  const answers = Object.entries(responses).map(([status, { description, content = {} }]) => [
    [status],
    joined(
      Object.entries(content).map(([type, { schema }]) => (schema?.$ref ? typeOf(schema) : [type])),
    ),
    prose(description),
  ]);
  return element(
    "section",
    { className: "card" },
    element("h3", {}, element("span", { className: "method" }, verb), path),
    element("p", {}, ...prose(description)),
    element("pre", {}, `curl ${options}${url}`),
    ...table("Parameters", parameters.map((p) => [[p.name], [`in the ${p.in}`], prose(p.description)])),
    ...table("Form fields", fieldRows(form)),
    ...table("Body", body ? [[["JSON"], typeOf(body), []]] : []),
    ...table("Answers", answers),
  );
}

byId("reference").append(
  element("p", {}, ...prose(spec.info.description)),
  ...Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => operation(path, method, details)),
  ),
  element("h2", {}, "Objects"),
  ...Object.entries(spec.components.schemas).map(([name, schema]) =>
    element(
      "section",
      { className: "card", id: name },
      element("h3", {}, name),
      element("p", {}, ...prose(schema.description)),
      ...table(null, fieldRows(schema)),
    ),
  ),
);
