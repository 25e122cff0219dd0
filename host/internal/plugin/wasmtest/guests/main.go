// Command guests prints wasmtest's guests as JSON, for the end-to-end tests, which cannot import an internal package.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

type hostile struct {
	Cause   string
	Runaway bool
	In      map[string][]byte // by place
}

func placed(faults []w.Fault, places ...string) (guests []hostile) {
	for _, fault := range faults {
		guest := hostile{fault.Cause, fault.Runaway, map[string][]byte{}}
		for _, place := range places {
			guest.In[place] = fault.In(place).Bytes()
		}
		guests = append(guests, guest)
	}
	return guests
}

func main() {
	refusing := w.Guest(`{"decision":"deny","reason":"version 000"}`, "")
	// Ballast, so that a leaked module, image or instance shows.
	refusing.Pages, refusing.Data = 5, refusing.Data+strings.Repeat("x", 256<<10)
	err := json.MarshalWrite(os.Stdout, map[string]any{
		"InCalls":   placed(append(w.Faults(), w.BadAnswers()...), "check", "check_result"),
		"AtLoad":    placed(append(w.Faults(), w.TableBomb()), "start", "_initialize", "configure"),
		"Printing":  w.Printing().Bytes(),
		"Refusing":  refusing.Bytes(),
		"PanicText": w.PanicText,
	})
	if err != nil {
		log.Fatal(err)
	}
}
