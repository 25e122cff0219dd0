package sign

import "testing"

// Clients hold texts of these forms, so they must not change.
func TestFormsStayAndChangesAreRefused(t *testing.T) {
	for _, c := range []struct {
		size          int
		purpose, text string
	}{
		{18, "session1\x00grant\x00", "e30.DGmdm4Ft-48jw1nPI3lGknzh"},
		{32, "toolgate_code1.", "e30.hi9jZEweL4ZYub1AM31E2nVH9o452jVaOF6VJmk467g"},
	} {
		s := Signer{Key: []byte("key"), Size: c.size}
		if got := s.Sign(c.purpose, []byte("{}")); got != c.text {
			t.Errorf("signed %s, want %s", got, c.text)
		}
		if value, ok := s.Open(c.purpose, c.text); !ok || string(value) != "{}" {
			t.Errorf("%s opened as %q, %v", c.text, value, ok)
		}
		refuses := func(s Signer, purpose, text string) {
			if value, ok := s.Open(purpose, text); ok || value != nil {
				t.Errorf("%q opened for %q", text, purpose)
			}
		}
		refuses(s, "other.", c.text)
		refuses(Signer{Key: []byte("other"), Size: c.size}, c.purpose, c.text)
		refuses(Signer{Key: s.Key}, c.purpose, "e30.")
		for i := range c.text {
			refuses(s, c.purpose, c.text[:i])
			refuses(s, c.purpose, c.text[:i]+string(c.text[i]^1)+c.text[i+1:])
		}
	}
}
