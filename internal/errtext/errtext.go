// Package errtext compares the texts of errors as a person would.
package errtext

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	// A Store groups errors by their first 200 characters, so a pattern can depend on no more.
	readChars = 200
	// IDs of different lengths move that cut. A shorter pattern ends before it.
	patternChars = 150
	// wildcard stands for the part of a pattern that varies.
	wildcard = "#"
	// noError is the pattern of an empty text, since an empty filter selects everything.
	noError = "(no error)"
)

var (
	// variable matches a mail address, or a word with a digit in it: a number, an ID, a host, a time.
	variable = regexp.MustCompile(`[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?:\w+[-.])*\w*\d\w*(?:[-.]\w+|:\d\w*)*`)
	// A number that says what went wrong, and not to whom, is told by the words around it.
	beforeCode = regexp.MustCompile(`(?i)\b(?:status|status_?code|code|http(?:/[\d.]+)?|sqlstate|errno|error|returned|answered|responded(?: with)?)[ :=]+$`)
	afterCode  = regexp.MustCompile(`^ (?:Bad|Unauthorized|Payment Required|Forbidden|Not [A-Z]|Conflict|Gone|Unprocessable|Too Many|Internal Server|Service Unavailable|Gateway Timeout)`)
)

// Pattern returns what errors have in common if they differ only in IDs, numbers, addresses and spacing.
// Status codes such as HTTP's stay.
func Pattern(text string) string {
	text = strings.TrimSpace(oneSpace(FirstChars(text, readChars)))
	if text == "" {
		return noError
	}
	var pattern strings.Builder
	copied := 0
	for _, match := range variable.FindAllStringIndex(text, -1) {
		from, to := match[0], match[1]
		if to-from <= 5 && (beforeCode.MatchString(text[:from]) || afterCode.MatchString(text[to:])) {
			continue
		}
		pattern.WriteString(text[copied:from] + wildcard)
		copied = to
	}
	pattern.WriteString(text[copied:])
	return strings.TrimSpace(FirstChars(pattern.String(), patternChars))
}

// FixedPart returns a text that each error with this pattern contains, but for its spacing. It may be empty.
func FixedPart(pattern string) string {
	var longest string
	for part := range strings.SplitSeq(pattern, wildcard) {
		if len(part) > len(longest) && part != noError {
			longest = part
		}
	}
	return longest
}

// Fold returns a text in lower case, with one space for each run of spaces, tabs and line breaks.
func Fold(text string) string { return strings.Map(foldRune, oneSpace(text)) }

// foldRune returns the same letter for all the cases of one. Only ASCII folds to ASCII.
func foldRune(r rune) rune {
	if folded := unicode.ToLower(unicode.ToUpper(r)); folded > unicode.MaxASCII || r <= unicode.MaxASCII {
		return folded
	}
	return r
}

// Replacements returns the characters, other than ASCII letters, that Fold turns into those of a folded text,
// and beside them what it turns each into. With these, SQL's translate does Fold's work in any locale.
func Replacements(folded string) (from, to string) {
	from, to = "\t\r\n", "   "
	for _, r := range folded {
		for other := unicode.SimpleFold(r); other != r && r > unicode.MaxASCII; other = unicode.SimpleFold(other) {
			if foldRune(other) == r && !strings.ContainsRune(from, other) {
				from, to = from+string(other), to+string(r)
			}
		}
	}
	return from, to
}

var spaces = regexp.MustCompile(`[ \t\r\n]{2,}|[\t\r\n]`)

func oneSpace(text string) string { return spaces.ReplaceAllLiteralString(text, " ") }

// FirstChars returns up to n characters from the start of a text.
func FirstChars(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}
