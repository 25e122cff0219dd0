package guest

// A Verdict is a rule's answer. The zero Verdict denies.
type Verdict struct {
	decision    string
	reason      string
	replacement Value
}

// Allow lets the call, or its result, through.
func Allow() Verdict { return Verdict{decision: "allow"} }

// Deny refuses the call, or withholds its result. The agent reads the reason, so say what to do instead.
func Deny(reason string) Verdict { return Verdict{reason: reason} }

// Ask requires a person's approval for the call.
func Ask(reason string) Verdict { return Verdict{decision: "ask", reason: reason} }

// Replace allows the call with other arguments or, in a result rule, with another result.
// It denies if object is not an object or carries an error.
func Replace(object Value) Verdict {
	if err := object.expect(KindObject); err != nil {
		return Deny(err.Error())
	}
	return Verdict{decision: "allow", replacement: object}
}

// Decision returns "allow", "deny" or "ask".
func (v Verdict) Decision() string {
	if v.decision == "" {
		return "deny"
	}
	return v.decision
}

// Reason returns the text given to [Deny] or [Ask].
func (v Verdict) Reason() string { return v.reason }

// Replacement returns the value given to [Replace], or a missing value.
func (v Verdict) Replacement() Value { return v.replacement }

// encode writes the verdict as JSON, with its replacement, if any, under the key replaced.
func (v Verdict) encode(replaced string) string {
	switch {
	case v.decision != "allow":
		return `{"decision":"` + v.Decision() + `","reason":` + quote(v.reason) + `}`
	case v.replacement.Missing():
		return `{"decision":"allow"}`
	default:
		return `{"decision":"allow","` + replaced + `":` + v.replacement.raw + `}`
	}
}
