package verbs

import "strings"

var (
	conjunctions = setOf("and or then also plus after before")
	prepositions = setOf("as at by for from in into of on per to with")
	particles    = setOf("back down in off out up")

	// Pairs that name one thing, although their first word is a verb.
	compoundNouns = setOf("checkrun checksuite mergerequest pullrequest")

	meanings = indexTable()
)

func setOf(words string) map[string]bool {
	set := make(map[string]bool)
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func indexTable() map[string]meaning {
	index := make(map[string]meaning)
	for _, row := range table {
		for word := range strings.FieldsSeq(row.words) {
			index[word] = row.meaning
		}
	}
	return index
}

// lookUp finds a word in the table, or derives it from a writing verb that is.
func lookUp(word string) (meaning, bool) {
	if m, ok := meanings[word]; ok {
		return m, true
	}
	if m := meanings[strings.TrimSuffix(word, "s")]; m.role == verb && m.effect > Read {
		return meaning{m.effect, verbOrNoun}, true // deletes, edits
	}
	for _, prefix := range [...]string{"un", "re", "auto", "batch", "bulk", "force"} {
		stem, cut := strings.CutPrefix(word, prefix)
		m, ok := meanings[stem]
		switch {
		case !cut || !ok || m.effect == Read:
			continue
		case prefix == "un":
			return meaning{Update, verbOrNoun}, true
		case m.effect == Delete:
			return m, true
		}
		return meaning{m.effect, verbOrNoun}, true
	}
	return meaning{}, false
}

// A term is a word, or two that act as one, with its meaning if it has any.
type term struct {
	meaning
	text string
}

func (t term) plural() bool {
	return strings.HasSuffix(t.text, "s") && !strings.HasSuffix(t.text, "ss")
}

// informative reports whether t is a natural thing for a read to return.
func (t term) informative() bool { return t.role == report || t.plural() }

func (t term) readVerb() bool { return t.effect == Read && (t.role == verb || t.role == verbOrNoun) }

// termsOf looks up one clause's words, joining phrasal verbs (check in) and compound nouns.
func termsOf(words []string) []term {
	terms := make([]term, 0, len(words))
	for i := 0; i < len(words); i++ {
		text := words[i]
		if i+1 < len(words) {
			pair := text + words[i+1]
			_, known := meanings[pair]
			if known && particles[words[i+1]] || compoundNouns[strings.TrimSuffix(pair, "s")] {
				text = pair
				i++
			}
		}
		m, _ := lookUp(text)
		if text == "log" && (i == 0 || i+1 < len(words) && meanings[words[i+1]].role != inquiry) {
			m = meaning{Create, mostlyNoun} // log_metrics, unlike git_log and audit_log_query
		}
		terms = append(terms, term{m, text})
	}
	return terms
}

// unglue parts two verbs written as one word, as in createorupdate.
func unglue(word string) []string {
	for _, conjunction := range [...]string{"and", "or"} {
		for i := 1; i < len(word); i++ {
			second, found := strings.CutPrefix(word[i:], conjunction)
			if found && meanings[word[:i]].role != unlisted && meanings[second].role != unlisted {
				return []string{word[:i], conjunction, second}
			}
		}
	}
	return []string{word}
}
