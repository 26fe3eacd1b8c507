package api

import (
	"context"
	"time"

	"github.com/quorate/quorate/rpc"
)

// ListLicenses implements rpc.ClusterServiceServer.
func (s *Server) ListLicenses(ctx context.Context, request *rpc.ListLicensesRequest) (*rpc.ListLicensesResponse, error) {
	room, err := callOf(ctx).windowAt(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	now, reserved := time.Now(), map[string]uint32{}
	for reservation := range view.Reservations() {
		if !now.Before(reservation.StartTime.AsTime()) && now.Before(reservation.EndTime.AsTime()) {
			for _, license := range reservation.Licenses {
				reserved[license.Name] += license.Count
			}
		}
	}
	var all []*rpc.LicenseUse
	for _, license := range view.Config().GetLicenses() {
		used := view.LicensesInUse(license.Name) // It is above the count if the document has lowered that.
		all = append(all, &rpc.LicenseUse{
			Name: license.Name, Total: license.Count, Used: used, Free: license.Count - min(used, license.Count), Reserved: reserved[license.Name],
		})
	}
	response := &rpc.ListLicensesResponse{Licenses: take(room, all)}
	response.NextPageToken, err = room.nextToken()
	return response, err
}
