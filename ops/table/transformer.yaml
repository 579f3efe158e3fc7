_addmm_activation: {common: same, dtypes: float, unrounded: [beta, alpha]}
_masked_softmax: {dtypes: float, as_is: [mask], results: [preserved self]}
_masked_softmax_backward: {dtypes: float, as_is: [mask], results: [preserved grad_output]}
_transform_bias_rescale_qkv: {dtypes: float}
_native_multi_head_attention: {dtypes: float, as_is: [mask]}
_transformer_encoder_layer_fwd: {dtypes: float, as_is: [mask], common_type: true}
