package risk

import (
	"regexp"
	"slices"
	"strings"
)

// The vocabulary. Each list has a space before and after every word.
const (
	readVerbs = " get list read search find fetch retrieve describe show view inspect lookup look count check query" +
		" browse explain compare diff preview validate verify analyze analyse summarize estimate calculate return ping" +
		" status info stats log logs history tree snapshot screenshot whoami help wait "
	writeVerbs = " create add update set edit write put patch post insert append upsert modify change rename move copy" +
		" save store upload download import export send reply comment publish submit merge push pull commit fork clone" +
		" checkout switch assign unassign attach detach link unlink label tag mark enable disable archive restore approve" +
		" reject close reopen open cancel stop terminate pause resume lock unlock invite share grant revoke register" +
		" subscribe unsubscribe make generate replace duplicate sync schedule toggle configure resize select finalize" +
		" accept dismiss resolve record revert manage init "
	executeVerbs = " execute exec run eval evaluate invoke call launch start restart spawn install deploy apply trigger" +
		" build compile upgrade scale rollout rollback kill shell bash click type press navigate drag fill hover dispatch "
	destructiveVerbs = " delete del remove rm rmdir drop destroy purge erase wipe truncate prune flush clear reset" +
		" uninstall cleanup overwrite shred discard "
	financialVerbs = " pay refund charge transfer withdraw deposit buy sell purchase trade swap payout liquidate exercise stake "

	// After a verb that reads, these name what is read: get_commit, list_build_logs.
	alsoNouns = " post comment commit pull merge push link label tag record schedule import export download upload lock" +
		" open share change patch store checkout fork invite grant run call build deploy trigger rollout type shell" +
		" refund charge transfer deposit purchase trade swap payout stake "
	// In a name, these may be the object of an unknown verb (rotate_logs) or may write (log_event).
	weakReads  = " check query return status info stats log logs history tree snapshot screenshot "
	moneyNouns = " payment payout refund charge invoice subscription order position transaction fund money dispute" +
		" coupon credit bill wallet "
	// An argument with such a name chooses what the tool does.
	selectors = " action operation op method command subcommand mode verb "
	// An argument with such a name carries a program.
	programs = " command commands cmd script code sql statement shell function javascript "
)

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	word      = regexp.MustCompile(`[a-z]+`)
)

// words splits prose, snake_case, kebab-case and camelCase alike.
func words(text string) []string {
	return word.FindAllString(strings.ToLower(wordStart.ReplaceAllString(text, "$1 $2")), -1)
}

func among(list, word string) bool { return strings.Contains(list, " "+word+" ") }

// categoryOf is the category of a verb, or "".
func categoryOf(verb string) string {
	for _, p := range slices.Backward(profiles) {
		if among(p.verbs, verb) {
			return p.category
		}
	}
	return ""
}

// strictestVerb is the word of a name that promises the most, or "".
func strictestVerb(name []string) (verb string) {
	reading := false
	for _, w := range name {
		if among(" and or then ", w) {
			reading = false
		}
		if reading && among(alsoNouns, w) {
			continue
		}
		if stricter(categoryOf(w), categoryOf(verb)) {
			verb, reading = w, categoryOf(w) == Read
		}
	}
	return verb
}

// plainVerb undoes the third person: "deletes", "fetches", "modifies".
func plainVerb(w string) string {
	for _, form := range []string{w, strings.TrimSuffix(w, "s"), strings.TrimSuffix(w, "es"), strings.TrimSuffix(w, "ies") + "y"} {
		if categoryOf(form) != "" {
			return form
		}
	}
	return ""
}
