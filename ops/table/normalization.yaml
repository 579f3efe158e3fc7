_softmax: {dtypes: float}
_softmax_backward_data: {dtypes: float, common: same}
_log_softmax: {dtypes: float}
_log_softmax_backward_data: {dtypes: float, common: same}
native_batch_norm:
  dtypes: float
  mixed: [weight, bias, running_mean, running_var]
  varying: [momentum]
  common_type: true
  writes: [running_mean, running_var]
  writes_if: training
  results: &batch_norm_results
    - batch_norm input
    - contiguous like weight bias running_mean
    - contiguous like weight bias running_mean
native_batch_norm_backward:
  dtypes: float
  mixed: [weight, running_mean, running_var, save_mean, save_invstd]
  results: &batch_norm_gradients
    - suggested input
    - contiguous like weight running_mean save_mean
    - contiguous like weight running_mean save_mean
_native_batch_norm_legit:
  lowering: batch_norm_legit
  dtypes: float
  mixed: [weight, bias, running_mean, running_var]
  varying: [momentum]
  common_type: true
  results: *batch_norm_results
_native_batch_norm_legit.no_stats:
  lowering: batch_norm_without_statistics
  dtypes: float
  mixed: [weight, bias]
  varying: [momentum]
  common_type: true
  results: [batch_norm input, contiguous like weight bias, contiguous like weight bias]
_native_batch_norm_legit_no_training:
  lowering: batch_norm_without_training
  dtypes: float
  mixed: [weight, bias, running_mean, running_var]
  varying: [momentum]
  common_type: true
  results: *batch_norm_results
_batch_norm_with_update:
  dtypes: float
  mixed: [weight, bias, running_mean, running_var]
  varying: [momentum]
  common_type: true
  results: *batch_norm_results
_batch_norm_no_update:
  dtypes: float
  mixed: [weight, bias, running_mean, running_var]
  varying: [momentum]
  common_type: true
  results: *batch_norm_results
batch_norm_backward:
  dtypes: float
  as_is: [reserve]
  mixed: [weight, running_mean, running_var, save_mean, save_var]
  results: *batch_norm_gradients
native_layer_norm:
  dtypes: float
  common_type: true
  mixed: [weight, bias]
  results: [contiguous, contiguous like weight bias, contiguous like weight bias]
native_layer_norm_backward:
  dtypes: float
  mixed: [mean, rstd, weight, bias]
  results: [contiguous, contiguous like weight, contiguous like bias]
native_group_norm:
  dtypes: float
  common_type: true
  views: [input]
  mixed: [weight, bias]
  results: [suggested input, contiguous like weight bias, contiguous like weight bias]
native_group_norm_backward:
  dtypes: float
  mixed: [mean, rstd, weight]
  results: [suggested input, contiguous like mean, contiguous like mean]
_weight_norm_interface: {dtypes: float, results: [contiguous, preserved g widened]}
_weight_norm_interface_backward: {dtypes: float, as_is: [saved_norms]}
