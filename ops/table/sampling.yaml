grid_sampler_2d: {dtypes: float}
grid_sampler_2d_backward: {geometry: probe}
_embedding_bag: &bag
  {dtypes: float, as_is: [indices, offsets], views: [weight, per_sample_weights]}
_embedding_bag_forward_only: *bag
_embedding_bag_backward:
  {dtypes: float, as_is: [indices, offsets, offset2bag, bag_size, maximum_indices]}
_embedding_bag_per_sample_weights_backward: {dtypes: float, as_is: [indices, offsets, offset2bag]}
