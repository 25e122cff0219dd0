package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/handle"
)

// The actions on what agents have created.
var (
	// ListHandles takes a grant's name, or "" for all.
	ListHandles = define("handle.list", (*operation).listHandles)
	// ReleaseHandle takes one of a handle's ids.
	ReleaseHandle = define("handle.release", (*operation).releaseHandle)
)

func (o *operation) listHandles(ctx context.Context, grant string) ([]*handle.Handle, error) {
	handles, err := o.Handles.List(ctx)
	if err != nil || grant == "" {
		return handles, err
	}
	handles = slices.DeleteFunc(handles, func(h *handle.Handle) bool { return h.Grant != grant })
	if len(handles) == 0 { // a grant that is gone may still own some
		_, err = o.Grants.Find(ctx, grant)
	}
	return handles, err
}

func (o *operation) releaseHandle(ctx context.Context, id string) (*handle.Handle, error) {
	h, err := o.Handles.Release(ctx, id)
	if err != nil {
		return nil, err
	}
	o.record(ctx, "handle.release", h.ID, fmt.Sprintf("%s of grant %s on upstream %s", h.Kind, h.Grant, h.Upstream))
	return h, nil
}
