// Grading a quiz answer as `check` does. Python supplies the grammar, the accepted intervals and the feedback.

const applySubstitution = (text, [pattern, replacement]) => text.replace(new RegExp(pattern, "g"), replacement);
const hasShape = (array, shape) => String(array.shape) === String(shape);

function parseElement(text) {
  const [numerator, denominator = 1] = text.split("/").map(Number);
  return new RegExp(grammar.element).test(text) && denominator ? numerator / denominator : NaN;
}

// Returns { shape, elements }, or null. A flat list of the right size fills the gradient row by row.
function parseRows(text, quiz) {
  const splitRow = (line) => line.split(new RegExp(grammar.element_separator)).filter(Boolean);
  const rows = text.split(new RegExp(grammar.row_separator)).map(splitRow).filter((row) => row.length);
  const elements = rows.flat().map(parseElement);
  if (new Set(rows.map((row) => row.length)).size !== 1 || elements.some(Number.isNaN)) return null;
  const shape = [rows.length, rows[0].length];
  if (!shape.includes(1) || new RegExp(grammar.nested_brackets).test(text)) return { shape, elements };
  return { shape: elements.length === quiz.expected.length ? quiz.shape : [elements.length], elements };
}

function parseAnswer(text, quiz) {
  const normalized = grammar.substitutions.reduce(applySubstitution, text);
  const candidates = grammar.comma_conventions.map((rule) => parseRows(applySubstitution(normalized, rule), quiz)).filter(Boolean);
  const measureError = ({ elements }) => Math.max(...elements.map((x, i) => Math.abs(x - quiz.expected[i])));
  const matching = candidates.filter((array) => hasShape(array, quiz.shape));
  return matching.sort((a, b) => measureError(a) - measureError(b))[0] ?? candidates[0];
}

// Parses the texts of the input fields. A single filled field may contain the whole array.
function parseFields(texts, quiz) {
  const filledTexts = texts.filter((text) => text.trim());
  if (filledTexts.length === 1) return parseAnswer(filledTexts[0], quiz);
  const elements = quiz.expected.map((expected, i) => {
    const parsed = parseAnswer(texts[i] ?? "", { shape: [], expected: [expected] });
    return parsed?.elements.length === 1 ? parsed.elements[0] : NaN;
  });
  return { shape: quiz.shape, elements };
}

// Returns { isCorrect, feedback, wrongIndices }, where `wrongIndices` are the fields to mark.
function gradeAnswer(texts, quiz) {
  const submitted = parseFields(texts, quiz);
  const reject = (feedback, wrongIndices) => ({ isCorrect: false, feedback, wrongIndices });
  const fieldIndices = quiz.expected.map((_, i) => i);
  const unreadableIndices = fieldIndices.filter((i) => Number.isNaN(submitted?.elements[i]) || (!submitted && texts[i]));
  if (unreadableIndices.length || !submitted) return reject(`${unreadableHint}.`, unreadableIndices);

  const matchElement = ({ intervals }, i) => intervals[i].some(([low, high]) => low <= submitted.elements[i] && submitted.elements[i] <= high);
  const matchCriterion = (criterion) => hasShape(submitted, criterion.shape) && fieldIndices.every((i) => matchElement(criterion, i));
  const verdict = quiz.correct.find(matchCriterion)?.feedback;
  if (verdict) return { isCorrect: true, feedback: `${verdict[0].toUpperCase()}${verdict.slice(1)}.`, wrongIndices: [] };

  const hasExpectedShape = hasShape(submitted, quiz.shape);
  const diagnosis = quiz.errors.find(matchCriterion)?.feedback ?? (hasExpectedShape ? "" : quiz.wrong_shape);
  const wrongIndices = hasExpectedShape ? fieldIndices.filter((i) => !matchElement(quiz.correct.at(-1), i)) : [];
  return reject(diagnosis ? `Not yet. ${diagnosis}.` : "Not yet.", wrongIndices);
}
