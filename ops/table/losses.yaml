nll_loss_forward: {dtypes: float, common: same, as_is: [target]}
nll_loss_backward: {dtypes: float, common: same, as_is: [target]}
nll_loss2d_forward: {dtypes: float, as_is: [target]}
nll_loss2d_backward: {dtypes: float, as_is: [target], views: [self]}
mse_loss: {dtypes: float}
mse_loss_backward: {dtypes: float}
smooth_l1_loss: {dtypes: float, common_type: true}
smooth_l1_loss_backward: {dtypes: float}
huber_loss: {dtypes: float, results: [preserved self], common_type: true}
huber_loss_backward: {dtypes: float, common_type: true}
binary_cross_entropy: {dtypes: float, results: [preserved self]}
binary_cross_entropy_backward: {dtypes: float, results: [preserved self]}
