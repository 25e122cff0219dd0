package main

import (
	"github.com/toolgate-mcp/toolgate/sdk/guest"
	"github.com/toolgate-mcp/toolgate/sdk/guest/result"
)

func init() { guest.RegisterWithConfig(configure) }
func main() {}

func configure(config guest.Value) (guest.Rule, error) {
	if err := config.Only("drop"); err != nil {
		return nil, err
	}
	drop, err := config.Get("drop").Text()
	if err != nil {
		return nil, err
	}
	result.Register(func(call guest.Call) guest.Verdict {
		return guest.Replace(call.Result.With(drop, guest.Value{}))
	})
	return func(guest.Call) guest.Verdict { return guest.Allow() }, nil
}
