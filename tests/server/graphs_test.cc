#include "tests/server/fixtures.h"

namespace gradwire::server {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

absl::StatusOr<VersionPtr> AddTrained(ServedGraph& graph, const VersionPtr& parent) {
  return graph.AddTrained(
      *parent,
      {.model = parent->model, .state = {.steps = parent->steps + 10}, .epoch_losses = {2, 0.5}});
}

std::vector<int64_t> Numbers(const ServedGraph& graph) {
  std::vector<int64_t> numbers;
  for (const VersionPtr& version : graph.versions()) numbers.push_back(version->number);
  return numbers;
}

using RegistryTest = WithRegistry;

TEST_F(RegistryTest, NumbersGoOnAfterADelete) {
  PutLine();
  EXPECT_THAT(Numbers(*PutLine()), ElementsAre(1, 2));
  ASSERT_TRUE(registry_.Delete("m").ok());
  EXPECT_THAT(registry_.Find("m"), Fails(kNotFound, "no graph"));
  EXPECT_THAT(registry_.Delete("m"), Fails(kNotFound, "no graph"));
  EXPECT_THAT(Numbers(*PutLine()), ElementsAre(3));
}

TEST_F(RegistryTest, OnlyTheOldestTrainedVersionsAreDropped) {
  const auto graph = PutLine();
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(AddTrained(*graph, Latest(*graph)).ok());
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 3, 4));
  PutLine();
  ASSERT_TRUE(AddTrained(*graph, Latest(*graph)).ok());
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 4, 5, 6));

  EXPECT_EQ(graph->Pin(4).value()->parent, 3);
  EXPECT_THAT(graph->Pin(3), Fails(kNotFound, "version 3 is no longer kept; the latest is 6"));
  EXPECT_THAT(graph->Pin(7), Fails(kNotFound, "version 7 does not exist"));
  EXPECT_THAT(graph->Pin(-1), Fails(kInvalidArgument, "-1"));
}

TEST_F(RegistryTest, AnUploadEndsTheLineageAndResetsTheOptimiser) {
  const auto graph = PutLine();
  const VersionPtr trained = AddTrained(*graph, Latest(*graph)).value();
  EXPECT_EQ(graph->HeadOf(*trained->lineage).value().state.steps, 10);
  EXPECT_EQ(trained->loss, 0.5);

  PutLine();
  EXPECT_THAT(graph->HeadOf(*trained->lineage), Fails(kAborted, "replaced or deleted"));
  EXPECT_THAT(AddTrained(*graph, trained), Fails(kAborted, "replaced or deleted"));
  EXPECT_EQ(graph->HeadOf(*Latest(*graph)->lineage).value().state.steps, 0);
  EXPECT_THAT(Numbers(*graph), ElementsAre(1, 2, 3));
}

TEST_F(RegistryTest, ATrainedVersionCannotBringBackADeletedGraph) {
  const auto graph = PutLine();
  const VersionPtr parent = Latest(*graph);
  ASSERT_TRUE(registry_.Delete("m").ok());
  const auto successor = PutLine();
  EXPECT_THAT(AddTrained(*graph, parent), Fails(kAborted, "replaced or deleted"));
  EXPECT_THAT(graph->Pin(0), Fails(kNotFound, "deleted"));
  EXPECT_THAT(Numbers(*successor), ElementsAre(2));
}

TEST_F(RegistryTest, AGraphIsForgottenOnceNothingPinsIt) {
  VersionPtr pinned = Latest(*PutLine());
  const uint64_t id = pinned->model.graph->id();
  ASSERT_TRUE(registry_.Delete("m").ok());
  EXPECT_THAT(forgotten_, IsEmpty());
  pinned.reset();
  EXPECT_THAT(forgotten_, ElementsAre(id));
}

TEST_F(RegistryTest, NeverReusesANumberOfANameThatItForgets) {
  const Model line = Line();
  for (size_t i = 0; i <= Registry::kRememberedNames; ++i) {
    const std::string name = std::to_string(10'000 + i);
    ASSERT_EQ(registry_.Put(name, line).value()->number, 1);
    ASSERT_TRUE(registry_.Delete(name).ok());
  }
  EXPECT_EQ(registry_.Put("10000", line).value()->number, 2);
  EXPECT_EQ(registry_.Put("new", line).value()->number, 2);  // It might have been forgotten too.
}

TEST_F(RegistryTest, ListsByName) {
  for (const char* name : {"b", "a.1", "b", "A_-"}) ASSERT_TRUE(registry_.Put(name, Line()).ok());
  std::vector<std::string> listed;
  for (const auto& [name, latest] : registry_.List()) {
    listed.push_back(name + "@" + std::to_string(latest->number));
  }
  EXPECT_THAT(listed, ElementsAre("A_-@1", "a.1@1", "b@2"));
}

TEST_F(RegistryTest, RefusesNamesThatAreNotPlain) {
  for (const std::string name : {"a/b", "..", "-v", "a b", "a\n", "a\"", "é"}) {
    EXPECT_THAT(registry_.Put(name, Line()), Fails(kInvalidArgument, "letters")) << name;
    EXPECT_THAT(registry_.Find(name), Fails(kInvalidArgument, "letters")) << name;
  }
  EXPECT_THAT(CheckGraphName(""), Fails(kInvalidArgument, "no graph"));
  EXPECT_TRUE(CheckGraphName(std::string(128, 'a')).ok());
  EXPECT_THAT(CheckGraphName(std::string(129, 'a')), Fails(kInvalidArgument, "128"));
}

TEST_F(RegistryTest, SeriesGoWithTheirGraph) {
  const auto graph = PutLine();
  graph->metrics().RecordCall(1, kAborted, 0.3);
  graph->metrics().RecordTrainingStep(0.25);
  metrics_.no_graph().RecordCall(0, kNotFound, 1e-6);
  const std::string text = metrics_.Render();
  for (const char* line : {
           R"(gradwire_requests_total{code="ABORTED",graph="m",method="Train"} 1)",
           R"(gradwire_requests_total{code="NOT_FOUND",graph="",method="Evaluate"} 1)",
           R"(gradwire_request_duration_seconds_bucket{graph="m",method="Train",le="0.25"} 0)",
           R"(gradwire_request_duration_seconds_bucket{graph="m",method="Train",le="0.5"} 1)",
           R"(gradwire_training_steps_total{graph="m"} 1)",
           R"(gradwire_training_loss{graph="m"} 0.25)",
           R"(gradwire_latest_version{graph="m"} 1)",
           R"(gradwire_plan_cache_hits_total 7)",
       }) {
    EXPECT_THAT(text, HasSubstr(std::string(line) + "\n"));
  }

  ASSERT_TRUE(registry_.Delete("m").ok());
  graph->metrics().RecordCall(1, kOk, 1);
  EXPECT_THAT(metrics_.Render(), Not(HasSubstr(R"(graph="m")")));
  PutLine();
  EXPECT_THAT(metrics_.Render(), Not(HasSubstr(R"(graph="m",method)")));
}

TEST(TurnQueueTest, GrantsTurnsInOrderAndLetsAWaiterLeave) {
  TurnQueue queue;
  TurnQueue::Turn held = queue.Wait({}, 5).value();
  std::vector<int> order;
  std::vector<std::jthread> waiters;
  for (int i = 0; i < 4; ++i) {
    waiters.emplace_back([&, i](const std::stop_token& stop) {
      const auto turn = queue.Wait(stop, 5);
      order.push_back(turn.ok() ? i : -i);
    });
    WaitUntil([&] { return queue.length() == i + 2; });
  }
  EXPECT_THAT(queue.Wait({}, 5).status(), Fails(kResourceExhausted, "5 calls"));

  waiters[2].request_stop();
  waiters[2].join();
  held.reset();
  for (const int i : {0, 1, 3}) waiters[i].join();
  EXPECT_THAT(order, ElementsAre(-2, 0, 1, 3));
  EXPECT_EQ(queue.length(), 0);
}

}  // namespace
}  // namespace gradwire::server
