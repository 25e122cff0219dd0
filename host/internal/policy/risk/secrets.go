package risk

import (
	"fmt"
	"slices"
	"strings"
)

const (
	secretNouns = " env environ dotenv envvar printenv getenv credential cred secret password passwd passphrase token apikey" +
		" kubeconfig keychain keyring cookie mnemonic "
	// Alone, these may be a place to deploy to, or an entry of a database.
	doubtfulNouns = " key environment "
	keyKinds      = " api access private secret ssh signing encryption master account auth license "
	// These stand after a noun without changing what is meant: env_vars, secret_value.
	carriers = " var variable value version content data string json file pair "
	// A tool with one of these verbs hands over what its name says.
	givingVerbs = " get list read fetch retrieve show view describe inspect lookup find search query return export download" +
		" print dump reveal decrypt display expose create generate issue mint rotate refresh "
	// What follows one of these is not what the tool hands over.
	prepositions = " by for from of in on to with without using via at about that which "
)

// fromSecrets finds a tool that hands over the environment or credentials.
func fromSecrets(name []string, description string) (inName, inDescription clue) {
	sentence := words(sentenceEnd.Split(strings.TrimSpace(description), 2)[0])
	if len(sentence) > 0 && gives(sentence[0]) {
		if noun := secretAmong(object(sentence)); noun != "" {
			inDescription = clue{Secrets, fmt.Sprintf("its description says that it returns %q", noun)}
		}
	}
	if verb := strictestVerb(name); verb != "" && !gives(verb) {
		return clue{}, inDescription
	}
	named := slices.DeleteFunc(slices.Clone(object(name)), func(w string) bool { return gives(w) || isAmong(carriers, w) })
	if len(named) == 0 {
		return clue{}, inDescription
	}
	last := len(named) - 1
	doubtful := isAmong(doubtfulNouns, named[last]) && (description == "" || slices.ContainsFunc(name, isVariable))
	if doubtful || isSecret(named, last) {
		inName = clue{Secrets, fmt.Sprintf("its name has %q", named[last])}
	}
	return inName, inDescription
}

func gives(verb string) bool {
	return isAmong(givingVerbs, verb) || among(givingVerbs, strings.TrimSuffix(verb, "es"))
}

// isAmong takes a word in the singular or the plural.
func isAmong(list, word string) bool {
	return among(list, word) || among(list, strings.TrimSuffix(word, "s"))
}

func isVariable(word string) bool { return isAmong(" var variable ", word) }

// object is the words before the first preposition, though "the value of" leads on to it.
func object(phrase []string) []string {
	for i, w := range phrase {
		if among(prepositions, w) && (w != "of" || i == 0 || !isAmong(carriers+"list ", phrase[i-1])) {
			return phrase[:i]
		}
	}
	return phrase
}

// secretAmong is the first word for secrets that is not about something else, as in "token prices".
func secretAmong(phrase []string) string {
	for i, w := range phrase {
		heads := i+1 == len(phrase) || isAmong(carriers+"and or stored set configured used available ", phrase[i+1])
		if heads && isSecret(phrase, i) {
			return w
		}
	}
	return ""
}

func isSecret(phrase []string, i int) bool {
	switch w := phrase[i]; {
	case isAmong(" key ", w):
		return i > 0 && among(keyKinds, phrase[i-1])
	case w == "environment":
		return i+1 < len(phrase) && isVariable(phrase[i+1]) || i > 0 && among(" process shell system ", phrase[i-1])
	default:
		return isAmong(secretNouns, w)
	}
}
