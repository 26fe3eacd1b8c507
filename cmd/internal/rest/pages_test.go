package rest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// pagesOf serves some pages, and counts those that have been fetched. A nil page is a failure.
func pagesOf(fetched *int, all ...[]int) pages[int, int] {
	next := func(ctx context.Context) ([]int, bool, error) {
		page := all[*fetched]
		*fetched++
		if page == nil {
			return nil, false, errors.New("no leader")
		}
		return page, *fetched < len(all), ctx.Err()
	}
	return pages[int, int]{next, func(_ context.Context, page []int) (slurmjson.List[int], error) {
		return slurmjson.List[int](slices.Values(page)), nil
	}}
}

func TestAPageIsFetchedOnlyWhenItIsWritten(t *testing.T) {
	var fetched int
	ctx, timeUp := context.WithCancel(t.Context())
	list, err := pagesOf(&fetched, []int{}, []int{1, 2}, []int{}, []int{3}, []int{}).list(ctx, nil)
	timeUp()
	if err != nil {
		t.Fatal(err)
	}
	var got [][2]int
	for item := range list {
		got = append(got, [2]int{item, fetched})
	}
	if want := [][2]int{{1, 2}, {2, 2}, {3, 4}}; !slices.Equal(got, want) {
		t.Errorf("the items, each with the pages fetched by then, are %v", got)
	}
}

func TestAFailureAfterTheFirstPageBreaksOffTheAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, server: &Server{log: slog.New(slog.DiscardHandler)}}
		list, err := pagesOf(new(int), make([]int, 100_000), nil).list(r.Context(), c)
		if err != nil {
			t.Error(err)
		}
		_ = slurmjson.Write(w, &struct {
			Items slurmjson.List[int] `json:"items"`
			slurmjson.Envelope
		}{Items: list}, 44, slurmjson.Compact)
	}))
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if text, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the client has read %d bytes, and then got %v", len(text), err)
	}
}
