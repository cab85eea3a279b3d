package scores

import "context"

// Leading returns those of the users who may use a section now.
func (a Access) Leading(ctx context.Context, sectionID int64, userIDs ...int64) (leaders []int64, err error) {
	for _, userID := range userIDs {
		right, err := a.rightTo(ctx, userID, sectionID)
		if err != nil {
			return nil, err
		}
		if right == rightHeld {
			leaders = append(leaders, userID)
		}
	}
	return leaders, nil
}
