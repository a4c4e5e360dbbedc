package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// completeWord, as the first argument, asks for the words that can follow the others.
const completeWord = "__complete"

// The scripts ask the program itself, so they never fall behind it. With no answer, files are offered.
var completionScripts = map[string]string{
	"bash": `_mcpsafe() {
  local IFS=$'\n'
  COMPREPLY=($("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _mcpsafe mcpsafe
`,
	"zsh": `#compdef mcpsafe
_mcpsafe() {
  local -a offers
  offers=(${(f)"$("${words[1]}" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
compdef _mcpsafe mcpsafe
`,
	"fish": `function __mcpsafe_offers
  set -l typed (commandline -ct)
  mcpsafe __complete (commandline -opc)[2..] "$typed" 2>/dev/null
end
complete -c mcpsafe -f -n '__mcpsafe_offers | string length -q' -a '(__mcpsafe_offers)'
`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (*completionCommand) Help() string {
	return examples("source <(mcpsafe completion bash)", "source <(mcpsafe completion zsh)", "mcpsafe completion fish | source")
}

func (c *completionCommand) Run(_ context.Context, s *session) error {
	_, err := io.WriteString(s.stdout, completionScripts[c.Shell])
	return err
}

// complete prints what the last of words may be the start of.
func complete(out io.Writer, node *kong.Node, words []string) {
	if len(words) == 0 || slices.Contains(words[:len(words)-1], "--") {
		return
	}
	var valueOf *kong.Value // the flag that waits for its value
	for _, word := range words[:len(words)-1] {
		if valueOf != nil {
			valueOf = nil
			continue
		}
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			if word == "--"+flag.Name && !flag.IsBool() {
				valueOf = flag.Value
			}
		}
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	typed := words[len(words)-1]
	for _, offer := range offers(node, valueOf, typed) {
		if offer != "" && strings.HasPrefix(offer, typed) {
			fmt.Fprintln(out, offer)
		}
	}
}

func offers(node *kong.Node, valueOf *kong.Value, typed string) (words []string) {
	switch {
	case valueOf != nil:
		return valueOf.EnumSlice()
	case strings.HasPrefix(typed, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			words = append(words, "--"+flag.Name)
		}
	case len(node.Positional) > 0:
		return node.Positional[0].EnumSlice()
	default:
		for _, child := range node.Children {
			words = append(words, child.Name)
		}
	}
	return words
}
