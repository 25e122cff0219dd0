package main

import (
	"context"
	"net/http"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

type answers struct{}

func (answers) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: "accept", Content: filledForm()}}, nil
}

func (answers) CreateMessage(context.Context, mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return &mcp.CreateMessageResult{Model: "none", SamplingMessage: mcp.SamplingMessage{Role: "assistant", Content: mcp.NewTextContent(sampledText)}}, nil
}

func (answers) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return &mcp.ListRootsResult{Roots: []mcp.Root{{URI: listedRoot}}}, nil
}

func connectMCPGo(ctx context.Context, web *http.Client, url string, legacy bool) (*client.Client, error) {
	link, err := transport.NewStreamableHTTP(url, transport.WithHTTPBasicClient(web))
	if err != nil {
		return nil, err
	}
	options := []client.ClientOption{client.WithElicitationHandler(answers{}), client.WithSamplingHandler(answers{}), client.WithRootsHandler(answers{})}
	if legacy {
		options = append(options, client.WithLegacyProtocolOnly())
	}
	session := client.NewClient(link, options...)
	if err := session.Start(ctx); err != nil {
		return nil, err
	}
	_, err = session.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "toolgate-peer", Version: "1"}}})
	return session, err
}

func visitWithMCPGo(ctx context.Context, web *http.Client, t target, legacy bool) (v visit, err error) {
	session, err := connectMCPGo(ctx, web, t.URL, legacy)
	if err != nil {
		return v, err
	}
	v.Revision = session.ProtocolVersion()
	steps := make(progress, 16)
	session.OnNotification(func(n mcp.JSONRPCNotification) {
		if fields := n.Params.AdditionalFields; fields["progressToken"] == "steps" {
			steps <- fields["progress"].(float64)
		}
	})
	list, err := session.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return v, err
	}
	for _, tool := range list.Tools {
		v.Tools = append(v.Tools, tool.Name)
	}
	for _, c := range t.Calls {
		params := mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}
		if c.Progress {
			params.Meta = &mcp.Meta{ProgressToken: "steps"}
		}
		v.Outcomes = append(v.Outcomes, steps.outcome(session.CallTool(ctx, mcp.CallToolRequest{Params: params})))
	}
	return v, session.Close()
}
